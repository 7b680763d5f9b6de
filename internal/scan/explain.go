package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/store"
)

// Explain examines one workload in depth. With no namespace, there must be only one of that name.
func (s *Scanner) Explain(ctx context.Context, namespace string, target v1alpha1.TargetReference, options Options) (Explanation, error) {
	matches := slices.DeleteFunc(s.objects.Workloads(namespace), func(w rollout.Workload) bool { return w.Target().String() != target.String() })
	switch {
	case len(matches) > 1:
		return Explanation{}, fmt.Errorf("several namespaces have %s; choose one with -n", target)
	case len(matches) == 0 && s.incomplete:
		return Explanation{}, fmt.Errorf("you may not list the workloads of namespace %s; ask for that right", namespace)
	case len(matches) == 0:
		return Explanation{}, fmt.Errorf("%s is not in %s; check the name, and -n", target, cmp.Or(namespace, "the input"))
	}
	e, err := s.examine(ctx, matches[0], options)
	if err != nil {
		return Explanation{}, err
	}
	explanation := Explanation{
		Workload: e.Workload, TargetRevision: e.snapshot.Workload.TargetRevision(), Pods: e.pods(options), Locks: e.locks(),
		Next: e.next(), History: e.guard.Status.History, StuckRevision: e.stuckRevision(),
	}
	if e.Guard != "" {
		explanation.Mode = e.policy.Mode
	}
	if explanation.StuckRevision != "" {
		stuck, target := s.template(e.snapshot, explanation.StuckRevision), s.template(e.snapshot, explanation.TargetRevision)
		if stuck == nil || target == nil {
			s.note("The templates cannot be compared without the StatefulSet's controllerrevisions.")
		} else {
			explanation.Differences = differences(stuck, target)
		}
	}
	explanation.Notes = slices.Sorted(slices.Values(s.notes))
	return explanation, nil
}

func (e examination) pods(options Options) []Pod {
	rank := e.snapshot.Workload.PodOrder
	pods := []Pod{}
	for _, pod := range slices.SortedStableFunc(slices.Values(e.snapshot.Pods), func(a, b rollout.Pod) int { return rank(a) - rank(b) }) {
		health := pod.Health(options.Now)
		state := cmp.Or(health.Reason, "Ready")
		switch {
		case pod.NodeUnreachable:
			state = "NodeUnreachable"
		case pod.Terminating():
			state = "Terminating"
		case pod.Finished():
			state = pod.EndReason()
		}
		pods = append(pods, Pod{Name: pod.Name, Revision: pod.Revision, State: state, Since: metav1.NewTime(health.Since), Node: pod.Spec.NodeName})
	}
	return pods
}

func (e examination) locks() (locks []Lock) {
	for _, lock := range e.snapshot.Locks {
		shown := Lock{LockReference: lock.LockReference, ForLife: lock.ForLife()}
		for _, pod := range e.snapshot.Claimants(lock) {
			shown.Holders = append(shown.Holders, pod.Name)
		}
		if shown.Holders != nil {
			locks = append(locks, shown)
		}
	}
	return locks
}

func (e examination) next() string {
	switch {
	case slices.ContainsFunc(e.Findings, func(finding Finding) bool { return finding.ApprovalID != "" }):
		return e.approval()
	case e.problem != nil:
		return e.problem.Next
	case e.Guard != "":
		return cmp.Or(e.guard.Status.Next, "Wait for the guardian to see the guard")
	case len(e.verdicts) == 0:
		return "Nothing"
	case len(e.verdicts[0].Vetoes) > 0:
		return e.verdicts[0].Vetoes[0].Next
	default:
		return "Repair it by hand, or give it a guard"
	}
}

// stuckRevision is that of the pod in the way, or else of any old pod.
func (e examination) stuckRevision() string {
	for _, v := range e.verdicts {
		if v.Pod.Pod != nil && v.Pod.Revision != e.snapshot.Workload.TargetRevision() {
			return v.Pod.Revision
		}
	}
	if old := e.snapshot.OldPods(); len(old) > 0 {
		return old[0].Revision
	}
	return ""
}

func (s *Scanner) template(snapshot rollout.Snapshot, revision string) *corev1.PodTemplateSpec {
	if deployment := snapshot.Deployment(); deployment != nil {
		if set := deployment.Set(revision); set != nil {
			return &set.Spec.Template
		}
		return &deployment.Spec.Template
	}
	for _, stored := range store.All[*appsv1.ControllerRevision](s.objects, snapshot.Workload.GetNamespace()) {
		var patch appsv1.StatefulSet
		if stored.Name == revision && json.Unmarshal(stored.Data.Raw, &patch) == nil {
			return &patch.Spec.Template
		}
	}
	return nil
}

func differences(stuck, target *corev1.PodTemplateSpec) (found []Difference) {
	before, after := fieldsOf(stuck), fieldsOf(target)
	paths := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if before[path] != after[path] && path != "metadata.labels."+appsv1.DefaultDeploymentUniqueLabelKey {
			found = append(found, Difference{Path: path, Stuck: before[path], Target: after[path]})
		}
	}
	return found
}

// fieldsOf flattens a template into paths and values. List items are keyed by name, so that an insertion
// does not make all that follows look changed.
func fieldsOf(template *corev1.PodTemplateSpec) map[string]string {
	fields := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		object, isObject := value.(map[string]any)
		for key, field := range object {
			walk(strings.TrimPrefix(path+"."+key, "."), field)
		}
		list, _ := value.([]any)
		if isObject && len(object) > 0 {
			return
		}
		if len(list) == 0 || !isNamed(list[0]) {
			text, _ := json.Marshal(value) // It came from JSON.
			fields[path] = string(text)
			return
		}
		for _, item := range list {
			named, _ := item.(map[string]any)
			name := named["name"]
			delete(named, "name")
			walk(fmt.Sprintf("%s[%v]", path, name), item)
		}
	}
	object, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(template) // A typed object always converts.
	walk("", object)
	return fields
}

func isNamed(item any) bool {
	object, _ := item.(map[string]any)
	return object["name"] != nil
}
