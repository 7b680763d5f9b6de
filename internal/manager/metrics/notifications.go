package metrics

import "github.com/prometheus/client_golang/prometheus"

// NotificationObject is an object that notifications depend on.
type NotificationObject string

// The values of the label object.
const (
	NotificationSecret NotificationObject = "Secret"
	NotificationLedger NotificationObject = "Ledger"
)

const (
	resultDelivered = "Delivered"
	resultDropped   = "Dropped"
)

// Notifications is a Prometheus collector for the delivery of notifications. A destination is known by its name alone.
type Notifications struct {
	results, failures      *prometheus.CounterVec
	failing, misconfigured *prometheus.GaugeVec
}

// NewNotifications returns a collector that has yet to be registered.
func NewNotifications() *Notifications {
	all := All()
	return &Notifications{
		results: all[notificationsMetric].counter(), failures: all[notificationFailuresMetric].counter(),
		failing: all[notificationsFailingMetric].gauge(), misconfigured: all[notificationsMisconfiguredMetric].gauge(),
	}
}

func (m Metric) counter() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help}, m.Labels)
}

func (m Metric) gauge() *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: m.Name, Help: m.Help}, m.Labels)
}

// Added starts a destination's series at zero, so that an alert sees their first increase.
func (m *Notifications) Added(destination string) {
	m.Delivered(destination, 0)
	m.Dropped(destination, 0)
	m.failures.WithLabelValues(destination)
	m.Clear(destination)
}

// Removed drops a destination's series.
func (m *Notifications) Removed(destination string) {
	m.results.DeletePartialMatch(prometheus.Labels{"destination": destination})
	m.failures.DeleteLabelValues(destination)
	m.failing.DeleteLabelValues(destination)
}

// Delivered counts notices that a destination has accepted.
func (m *Notifications) Delivered(destination string, notices int) {
	m.results.WithLabelValues(destination, resultDelivered).Add(float64(notices))
}

// Dropped counts notices that were given up.
func (m *Notifications) Dropped(destination string, notices int) {
	m.results.WithLabelValues(destination, resultDropped).Add(float64(notices))
}

// Failed counts an attempt, and marks the destination as failing until Clear.
func (m *Notifications) Failed(destination string) {
	m.failures.WithLabelValues(destination).Inc()
	m.failing.WithLabelValues(destination).Set(1)
}

// Clear marks a destination as not failing.
func (m *Notifications) Clear(destination string) { m.failing.WithLabelValues(destination).Set(0) }

// SetMisconfigured says whether an object is missing, invalid or out of reach.
func (m *Notifications) SetMisconfigured(object NotificationObject, misconfigured bool) {
	value := 0.0
	if misconfigured {
		value = 1
	}
	m.misconfigured.WithLabelValues(string(object)).Set(value)
}

// Describe implements prometheus.Collector.
func (m *Notifications) Describe(out chan<- *prometheus.Desc) {
	for _, part := range m.parts() {
		part.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (m *Notifications) Collect(out chan<- prometheus.Metric) {
	for _, part := range m.parts() {
		part.Collect(out)
	}
}

func (m *Notifications) parts() []prometheus.Collector {
	return []prometheus.Collector{m.results, m.failures, m.failing, m.misconfigured}
}
