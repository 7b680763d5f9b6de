package controllers

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/report"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// workloadKey names a workload of any kind.
type workloadKey struct {
	Namespace string
	Kind      v1alpha1.WorkloadKind
	Name      string
}

func (k workloadKey) target() v1alpha1.TargetReference {
	return v1alpha1.TargetReference{Kind: k.Kind, Name: k.Name}
}

// optInReconciler keeps one generated guard for each workload that labels or the chart's
// optIn.namespaceSelector opt in. It owns only that guard's mode and profile, so people can suspend,
// tune and approve it like any other.
type optInReconciler struct {
	client   client.Client
	cached   observe.Observer
	recorder events.EventRecorder
	config   policy.Config
}

// Reconcile implements reconcile.TypedReconciler.
func (r *optInReconciler) Reconcile(ctx context.Context, key workloadKey) (ctrl.Result, error) {
	err := r.reconcile(ctx, key)
	// Each of these means that the cache is behind.
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ctrl.Result{RequeueAfter: safetyNet}, nil
	}
	return ctrl.Result{}, err
}

func (r *optInReconciler) reconcile(ctx context.Context, key workloadKey) error {
	// The guard of a workload that is gone is left to the garbage collector. After a deletion
	// with --cascade=orphan it stays, with its settings, for the workload's next incarnation.
	workload, optIn, err := r.readLabels(ctx, key)
	if err != nil || workload == nil {
		return err
	}
	if err := observe.CanList[*v1alpha1.RolloutGuard](r.cached, key.Namespace); err != nil {
		return err
	}
	guards, err := r.cached.Guards(ctx, key.Namespace, key.target())
	if err != nil {
		return err
	}
	userWroteOne := slices.ContainsFunc(guards, func(guard *v1alpha1.RolloutGuard) bool { return !policy.IsGenerated(guard) })
	wanted := optIn.Enabled && !userWroteOne
	if optIn.Warning != "" && !userWroteOne {
		r.tell(workload, true, v1alpha1.EventInvalidLabel, optIn.Warning)
	}

	switch i := slices.IndexFunc(guards, policy.IsGenerated); {
	case i >= 0 && wanted:
		return r.update(ctx, guards[i], workload, optIn)
	case i >= 0:
		return r.remove(ctx, guards[i], workload)
	case wanted:
		return r.create(ctx, key, workload, optIn)
	default:
		return nil
	}
}

// readLabels returns no workload, and no opt-in, for one that is gone or going.
func (r *optInReconciler) readLabels(ctx context.Context, key workloadKey) (client.Object, policy.OptIn, error) {
	kind, known := rollout.KindNamed(key.Kind)
	if !known {
		return nil, policy.OptIn{}, nil
	}
	workload := kind.New()
	if err := r.client.Get(ctx, types.NamespacedName{Namespace: key.Namespace, Name: key.Name}, workload); err != nil {
		return nil, policy.OptIn{}, client.IgnoreNotFound(err)
	}
	var namespace corev1.Namespace
	if err := r.client.Get(ctx, types.NamespacedName{Name: key.Namespace}, &namespace); err != nil {
		return nil, policy.OptIn{}, fmt.Errorf("reading Namespace %s: %w", key.Namespace, err)
	}
	if workload.GetDeletionTimestamp() != nil || namespace.DeletionTimestamp != nil {
		return nil, policy.OptIn{}, nil
	}
	return workload, r.config.LabelsOf(key.Kind, workload.GetLabels(), namespace.Labels), nil
}

func (r *optInReconciler) create(ctx context.Context, key workloadKey, workload client.Object, optIn policy.OptIn) error {
	guard := &v1alpha1.RolloutGuard{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace,
			Name:      policy.GeneratedName(key.target()),
			Labels:    map[string]string{v1alpha1.LabelGenerated: "true"},
		},
		Spec: v1alpha1.RolloutGuardSpec{TargetRef: key.target()},
	}
	if other, err := r.cached.Guard(ctx, client.ObjectKeyFromObject(guard)); err == nil && other.Spec.TargetRef.String() != key.target().String() {
		r.tell(workload, true, v1alpha1.EventGuardNameTaken, fmt.Sprintf(
			"This workload is not guarded: the name %s is taken by the RolloutGuard of %s. Rename that guard, or write one for this workload.",
			guard.Name, other.Spec.TargetRef))
		return nil
	}
	applyOptIn(guard, workload, optIn)
	if err := r.client.Create(ctx, guard); err != nil {
		return fmt.Errorf("creating RolloutGuard %s: %w", guard.Name, err)
	}
	note := fmt.Sprintf("Created RolloutGuard %s for the label %s.", guard.Name, v1alpha1.LabelEnabled)
	if optIn.BySelector {
		note = fmt.Sprintf("Created RolloutGuard %s, because the chart's optIn.namespaceSelector matches this Namespace. "+
			"To opt out, label the workload or the Namespace %s=false.", guard.Name, v1alpha1.LabelEnabled)
	}
	r.tell(workload, false, v1alpha1.EventGuardCreated, note)
	return nil
}

func (r *optInReconciler) update(ctx context.Context, guard *v1alpha1.RolloutGuard, workload client.Object, optIn policy.OptIn) error {
	updated := guard.DeepCopy()
	applyOptIn(updated, workload, optIn)
	if equality.Semantic.DeepEqual(guard, updated) {
		return nil
	}
	if err := r.client.Patch(ctx, updated, client.MergeFromWithOptions(guard, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("updating RolloutGuard %s: %w", guard.Name, err)
	}
	return nil
}

func (r *optInReconciler) remove(ctx context.Context, guard *v1alpha1.RolloutGuard, workload client.Object) error {
	if guard.DeletionTimestamp != nil {
		return nil
	}
	if err := r.client.Delete(ctx, guard, client.Preconditions{UID: &guard.UID, ResourceVersion: &guard.ResourceVersion}); err != nil {
		return fmt.Errorf("deleting RolloutGuard %s: %w", guard.Name, err)
	}
	r.tell(workload, false, v1alpha1.EventGuardRemoved, fmt.Sprintf(
		"Removed RolloutGuard %s: neither the labels nor the chart's optIn.namespaceSelector ask for it now, or another guard has taken its place.", guard.Name))
	return nil
}

func applyOptIn(guard *v1alpha1.RolloutGuard, workload client.Object, optIn policy.OptIn) {
	guard.Spec.Mode, guard.Spec.Profile = optIn.Mode, optIn.Profile
	// No blockOwnerDeletion: it needs the right to update the workload's finalizers.
	guard.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: appsv1.SchemeGroupVersion.String(),
		Kind:       string(guard.Spec.TargetRef.Kind),
		Name:       workload.GetName(),
		UID:        workload.GetUID(),
		Controller: new(true),
	}}
}

func (r *optInReconciler) tell(workload client.Object, warning bool, reason, note string) {
	recordEvent(r.recorder, report.Event{Warning: warning, Reason: reason, Action: "OptIn", Note: note}, workload)
}
