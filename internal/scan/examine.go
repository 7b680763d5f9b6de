package scan

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Options say how to judge.
type Options struct {
	Now time.Time
	// StuckAfter, if set, replaces that of every policy.
	StuckAfter *time.Duration
	// Connection is the flags that name the cluster, each after a space, for the commands in the result.
	Connection string
	// Dated is true if Now is when a dump was taken.
	Dated bool
}

type workload struct {
	client.Object

	kind v1alpha1.WorkloadKind
	// observed is false for a manifest, and for a dump from which the status was removed.
	observed bool
}

func (s *Store) workloads(namespace string) (workloads []workload) {
	for _, set := range all[*appsv1.StatefulSet](s, namespace) {
		workloads = append(workloads, workload{set, v1alpha1.KindStatefulSet, set.Status.ObservedGeneration > 0})
	}
	for _, deployment := range all[*appsv1.Deployment](s, namespace) {
		workloads = append(workloads, workload{deployment, v1alpha1.KindDeployment, deployment.Status.ObservedGeneration > 0})
	}
	slices.SortStableFunc(workloads, func(a, b workload) int { return cmp.Compare(a.GetNamespace(), b.GetNamespace()) })
	return workloads
}

// examination is one workload, taken through observe, diagnose and plan.
type examination struct {
	Workload

	// guard is made up if the workload has none.
	guard      *v1alpha1.RolloutGuard
	policy     policy.Policy
	snapshot   rollout.Snapshot
	verdicts   []plan.Verdict
	connection string
}

// Scan examines every workload.
func (s *Store) Scan(ctx context.Context, options Options) (Report, error) {
	report := Report{Workloads: []Workload{}}
	for _, w := range s.workloads("") {
		e, err := s.examine(ctx, w, options)
		if err != nil {
			return Report{}, err
		}
		if report.Checked++; len(e.Findings)+len(e.Warnings) > 0 {
			report.Workloads = append(report.Workloads, e.Workload)
		}
	}
	report.Notes, report.Incomplete = slices.Sorted(slices.Values(s.notes)), s.incomplete
	return report, nil
}

func (s *Store) examine(ctx context.Context, w workload, options Options) (e examination, err error) {
	e.Workload, e.connection = Workload{Namespace: w.GetNamespace(), Kind: w.kind, Name: w.GetName()}, options.Connection
	if e.guard, e.policy, err = s.guardOf(ctx, w); err != nil {
		return e, err
	}
	if e.Guard = e.guard.Name; options.StuckAfter != nil {
		e.policy.StuckAfter = *options.StuckAfter
	}
	if e.snapshot, err = s.snapshot(ctx, w, e.guard, e.policy); err != nil {
		return e, err
	}
	for _, risk := range slices.Concat(diagnose.Unfinished(e.snapshot, &e.guard.Status), diagnose.Risks(e.snapshot, s.fromFiles)) {
		e.Warnings = append(e.Warnings, Warning(risk))
	}
	if !s.canDiagnose(w, e.snapshot) {
		return e, nil
	}

	namespace, err := observe.Live(s).Namespace(ctx, e.Namespace)
	input := plan.Input{Guard: e.guard, Policy: e.policy, Snapshot: e.snapshot, Now: options.Now, Brakes: plan.Brakes{Stop: plan.StopOn(namespace)}}
	input.Findings = diagnose.Diagnose(e.snapshot, e.policy, &e.guard.Status, options.Now).Findings
	e.verdicts = plan.Judge(input)
	if e.Findings = e.findings(); s.fromFiles && len(e.Findings) > 0 && !options.Dated {
		s.note("The dump was judged as of now. If it is old, pass --at, and scan the cluster itself before you run a command.")
	}
	return e, err
}

// guardOf prefers the policy that the controller has worked out, which has the chart's defaults in it.
func (s *Store) guardOf(ctx context.Context, w workload) (*v1alpha1.RolloutGuard, policy.Policy, error) {
	target := v1alpha1.TargetReference{Kind: w.kind, Name: w.GetName()}
	guards, err := observe.Live(s).Guards(ctx, w.GetNamespace(), target)
	guard := &v1alpha1.RolloutGuard{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace()}, Spec: v1alpha1.RolloutGuardSpec{TargetRef: target}}
	if len(guards) > 0 {
		guard = guards[max(0, slices.IndexFunc(guards, func(g *v1alpha1.RolloutGuard) bool { return g.Status.EffectivePolicy != nil }))].DeepCopy()
	}
	if effective := guard.Status.EffectivePolicy; effective != nil && guard.Status.ObservedGeneration == guard.Generation {
		guard.Spec.Settings, guard.Spec.Suspend = effective.Settings, effective.Suspend
	}
	guard.Spec.Profile = ""
	var labels policy.OptIn
	if len(guards) > 0 && err == nil {
		var namespace metav1.ObjectMeta
		namespace, err = observe.Live(s).Namespace(ctx, guard.Namespace)
		labels = policy.ReadLabels(w.GetLabels(), namespace.Labels)
	}
	return guard, policy.Config{}.Resolve(guard, nil, labels).Policy, err
}

// snapshot adds what the controller reads only once something is amiss, since warnings need it too.
func (s *Store) snapshot(ctx context.Context, w workload, guard *v1alpha1.RolloutGuard, pol policy.Policy) (rollout.Snapshot, error) {
	snapshot, err := observe.Live(s).Snapshot(ctx, guard)
	if err == nil && len(snapshot.Pods) > 0 {
		snapshot.Locks, err = observe.Live(s).Locks(ctx, guard, snapshot.Pods)
	}
	snapshot.Budgets, snapshot.Claims = nil, map[string][]corev1.PersistentVolumeAccessMode{}
	for _, budget := range all[*policyv1.PodDisruptionBudget](s, guard.Namespace) {
		snapshot.Budgets = append(snapshot.Budgets, *budget)
	}
	for _, claim := range all[*corev1.PersistentVolumeClaim](s, guard.Namespace) {
		snapshot.Claims[claim.Name] = slices.Concat(claim.Spec.AccessModes, claim.Status.AccessModes)
	}
	if s.releases != nil {
		if snapshot.Release = s.releases.Read(ctx, releases.Query{Workload: w, Policy: pol.Release}); snapshot.Release != nil && snapshot.Release.SecretsUnreadable {
			s.note("You may not list all that can refer to a Secret, so leaked Secrets go unnoticed.")
		}
	}
	// Whether fencing is on is the guard's to say.
	snapshot.Fencing = rollout.Fencing{Enabled: true, Enforced: []v1alpha1.FenceKind{v1alpha1.FencePod, v1alpha1.FenceRelease}}
	return snapshot, err
}

// canDiagnose says why not, unless the workload is a manifest that was never applied.
func (s *Store) canDiagnose(w workload, snapshot rollout.Snapshot) bool {
	if !w.observed || slices.ContainsFunc(snapshot.Pods, func(pod rollout.Pod) bool { return pod.Status.Phase == "" }) {
		s.note("Workloads or pods without a status get only warnings. To find stuck rollouts, scan a cluster, or a dump with status.")
		return false
	}
	if s.fromFiles && len(snapshot.Pods) == 0 && snapshot.Workload().Replicas() > 0 {
		s.note("The input has no pods for some workloads, so a stuck rollout may be missing. Dump pods and replicasets too.")
	}
	if s.fromFiles && len(snapshot.OldPods()) > 0 && len(all[*corev1.Node](s, "")) == 0 {
		s.note("The input has no Nodes, so all are taken to be Ready.")
	}
	if s.fromFiles && len(snapshot.OldPods()) > 0 && len(all[*corev1.ConfigMap](s, w.GetNamespace())) == 0 {
		s.note("The input has no ConfigMaps, so a wait for a lock may look like a bad release. Dump configmaps and leases too.")
	}
	return true
}
