package observe

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
)

// Fences lists the fences that are for a namespace.
func (o Observer) Fences(ctx context.Context, namespace string) ([]v1alpha1.RolloutFence, error) {
	var fences v1alpha1.RolloutFenceList
	if err := o.reader.List(ctx, &fences, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing RolloutFences: %w", err)
	}
	return slices.DeleteFunc(fences.Items, func(fence v1alpha1.RolloutFence) bool { return fence.Spec.Namespace != namespace }), nil
}

// Fencing reads a namespace's fences, and whether anything enforces them.
func (o Observer) Fencing(ctx context.Context, namespace string) (fencing rollout.Fencing, err error) {
	var policies admissionv1.ValidatingAdmissionPolicyList
	var bindings admissionv1.ValidatingAdmissionPolicyBindingList
	for _, list := range []client.ObjectList{&policies, &bindings} {
		if err := o.reader.List(ctx, list, client.HasLabels{v1alpha1.LabelFence}, client.UnsafeDisableDeepCopy); err != nil {
			return fencing, fmt.Errorf("listing admission policies: %w", err)
		}
	}
	for i := range policies.Items {
		policy := &policies.Items[i]
		if slices.ContainsFunc(bindings.Items, func(binding admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return binding.Spec.PolicyName == policy.Name && slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny)
		}) {
			fencing.Enforced = append(fencing.Enforced, v1alpha1.FenceKind(policy.Labels[v1alpha1.LabelFence]))
		}
	}
	fencing.Enabled = true
	fencing.Fences, err = o.Fences(ctx, namespace)
	return fencing, err
}
