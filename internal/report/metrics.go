package report

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Metrics is a Prometheus collector. Its gauges are computed at each scrape from the guards'
// present findings, so no series outlives its finding.
type Metrics struct {
	findings *prometheus.Desc
	blocked  *prometheus.Desc
	remedies *prometheus.CounterVec
	recovery prometheus.Histogram
	fences   *prometheus.GaugeVec

	mu    sync.Mutex
	stuck map[types.NamespacedName]stuckWorkload
}

type stuckWorkload struct {
	target   v1alpha1.TargetReference
	findings []v1alpha1.Finding
}

// NewMetrics returns a collector that has yet to be registered.
func NewMetrics() *Metrics {
	return &Metrics{
		findings: prometheus.NewDesc("rollout_guardian_findings",
			"Open findings, by workload and type.", []string{"namespace", "kind", "workload", "type"}, nil),
		blocked: prometheus.NewDesc("rollout_guardian_blocked",
			"Open findings that a veto holds back, by workload and veto.", []string{"namespace", "kind", "workload", "reason"}, nil),
		remedies: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rollout_guardian_remedies_total",
			Help: "Remedies that have ended, by finding type, action and outcome.",
		}, []string{"type", "action", "outcome"}),
		recovery: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "rollout_guardian_recovery_seconds",
			Help:    "Time from when the trouble began until its remedy was verified.",
			Buckets: []float64{15, 30, 60, 90, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600},
		}),
		fences: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rollout_guardian_fences_active",
			Help: "RolloutFences that exist, by the namespace that they are for and the type of finding.",
		}, []string{"namespace", "type"}),
		stuck: map[types.NamespacedName]stuckWorkload{},
	}
}

// Observe takes in a guard's stored status, and the remedies that have just ended.
func (m *Metrics) Observe(guard *v1alpha1.RolloutGuard, records ...v1alpha1.RemedyRecord) {
	for _, ended := range records {
		m.remedies.WithLabelValues(string(ended.Type), string(ended.Action), string(ended.Outcome)).Inc()
		if ended.Outcome == v1alpha1.OutcomeSucceeded {
			m.recovery.Observe(ended.FinishedAt.Sub(ended.Since.Time).Seconds())
		}
	}
	key := types.NamespacedName{Namespace: guard.Namespace, Name: guard.Name}
	if len(guard.Status.Findings) == 0 {
		m.Forget(key)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stuck[key] = stuckWorkload{target: guard.Spec.TargetRef, findings: guard.Status.Findings}
}

// ObserveFences takes in all the fences of a namespace.
func (m *Metrics) ObserveFences(namespace string, fences []v1alpha1.RolloutFence) {
	counts := map[v1alpha1.FindingType]float64{}
	for i := range fences {
		counts[fences[i].Spec.Reason]++
	}
	for _, reason := range []v1alpha1.FindingType{v1alpha1.FindingSplitBrain, v1alpha1.FindingReleaseLoop} {
		if counts[reason] > 0 {
			m.fences.WithLabelValues(namespace, string(reason)).Set(counts[reason])
		} else {
			m.fences.DeleteLabelValues(namespace, string(reason))
		}
	}
}

// Forget drops a guard's series.
func (m *Metrics) Forget(guard types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.stuck, guard)
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.findings
	out <- m.blocked
	m.remedies.Describe(out)
	m.recovery.Describe(out)
	m.fences.Describe(out)
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	for s, count := range m.gauges() {
		out <- prometheus.MustNewConstMetric(s.desc, prometheus.GaugeValue, count, s.namespace, s.kind, s.workload, s.detail)
	}
	m.remedies.Collect(out)
	m.recovery.Collect(out)
	m.fences.Collect(out)
}

type series struct {
	desc                              *prometheus.Desc
	namespace, kind, workload, detail string
}

func (m *Metrics) gauges() map[series]float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := map[series]float64{}
	for guard, stuck := range m.stuck {
		count := func(desc *prometheus.Desc, detail string) {
			counts[series{desc, guard.Namespace, string(stuck.target.Kind), stuck.target.Name, detail}]++
		}
		for _, finding := range stuck.findings {
			count(m.findings, string(finding.Type))
			for _, reason := range finding.BlockedBy {
				count(m.blocked, string(reason))
			}
		}
	}
	return counts
}
