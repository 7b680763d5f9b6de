package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// addSurroundings reads what matters only once something is amiss. It reads side by side, since
// a live read stands between a fix and its remedy.
func (o Observer) addSurroundings(ctx context.Context, snapshot *rollout.Snapshot, guard *v1alpha1.RolloutGuard) error {
	around := *cmp.Or(o.around, &o)
	amiss, locksMatter := trouble(*snapshot, &guard.Status)
	if around.leases != nil {
		around.leases.Follow(client.ObjectKeyFromObject(guard), around.lockNamespaces(guard, locksMatter))
	}
	if !amiss {
		return nil
	}

	var unreachable map[string]bool
	var owned []corev1.PersistentVolumeClaim
	pods, isDeployment := snapshot.Pods, snapshot.Deployment != nil
	oldPodServes := slices.ContainsFunc(snapshot.OldPods(), rollout.Pod.Ready)
	workload := *snapshot // A copy, since the reads below write to the snapshot.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(into(&unreachable, func() (map[string]bool, error) { return o.unreachableNodes(ctx, pods, around) }))
	group.Go(into(&snapshot.Budgets, func() ([]policyv1.PodDisruptionBudget, error) { return around.budgets(ctx, guard.Namespace) }))
	group.Go(into(&owned, func() ([]corev1.PersistentVolumeClaim, error) { return o.ownedClaims(ctx, guard.Namespace, pods) }))
	if locksMatter {
		group.Go(into(&snapshot.Locks, func() ([]rollout.Lock, error) { return around.Locks(ctx, guard, pods) }))
	}
	if oldPodServes {
		group.Go(into(&snapshot.Webhooks, func() ([]rollout.Webhook, error) { return around.webhooks(ctx, guard.Namespace) }))
	}
	if isDeployment {
		group.Go(into(&snapshot.Claims, func() (map[string][]corev1.PersistentVolumeAccessMode, error) { return around.claims(ctx, pods) }))
	}
	if o.IsLive() && mayRecreate(workload, &guard.Status) {
		group.Go(into(&snapshot.Prerequisites, func() (*rollout.Prerequisites, error) { return o.prerequisites(ctx, workload, &guard.Status) }))
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i := range pods {
		pods[i].NodeUnreachable = unreachable[pods[i].Spec.NodeName]
		pods[i].OwnedClaims = claimsOwnedBy(pods[i], owned)
	}
	return nil
}

// Troubled reports whether a guard's workload has a pod that is not Ready on the target revision.
func (o Observer) Troubled(ctx context.Context, guard *v1alpha1.RolloutGuard) bool {
	snapshot, err := o.Workload(ctx, guard)
	amiss, _ := trouble(snapshot, &guard.Status)
	return amiss || err != nil
}

// trouble says whether anything is amiss, and whether a lock could have to do with it.
func trouble(snapshot rollout.Snapshot, status *v1alpha1.RolloutGuardStatus) (amiss, locksMatter bool) {
	if snapshot.Workload() == nil {
		return false, false
	}
	target := snapshot.Workload().TargetRevision()
	_, unready := snapshot.FindPod(func(pod rollout.Pod) bool { return !pod.Ready() })
	_, locksMatter = snapshot.FindPod(func(pod rollout.Pod) bool { return pod.Revision != target || pod.Finished() })
	locksMatter = locksMatter || status.Remedy != nil && status.Remedy.Handover != nil || status.Undone != nil || len(status.FencedPods) > 0
	return unready || locksMatter, locksMatter
}

func into[T any](result *T, read func() (T, error)) func() error {
	return func() (err error) {
		*result, err = read()
		return err
	}
}

func (o Observer) unreachableNodes(ctx context.Context, pods []rollout.Pod, around Observer) (map[string]bool, error) {
	unreachable := map[string]bool{"": false}
	for _, pod := range pods {
		if _, known := unreachable[pod.Spec.NodeName]; known {
			continue
		}
		from := around
		if slices.ContainsFunc(pods, func(other rollout.Pod) bool { return other.Spec.NodeName == pod.Spec.NodeName && !other.Ready() }) {
			from = o
		}
		var node corev1.Node
		err := from.reader.Get(ctx, types.NamespacedName{Name: pod.Spec.NodeName}, &node)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		unreachable[pod.Spec.NodeName] = !NodeReady(&node) && !errors.Is(err, ErrNotRead)
	}
	return unreachable, nil
}

// NodeReady reports whether a node's kubelet answers and works.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

func (o Observer) budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	var budgets policyv1.PodDisruptionBudgetList
	err := o.reader.List(ctx, &budgets, client.InNamespace(namespace))
	slices.SortFunc(budgets.Items, func(a, b policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
	return budgets.Items, err
}
