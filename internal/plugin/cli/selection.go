package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func selectorFlag(command *cobra.Command) *string {
	return command.Flags().StringP("selector", "l", "", "only guards that match this label selector,\nwith their own labels and their workload's")
}

// selection returns a test of whether a guard matches a selector. The labels of its workload count too,
// since a generated guard has none of a team's labels.
func (a *app) selection(ctx context.Context, c cluster, text string) (func(*v1alpha1.RolloutGuard) bool, error) {
	if text == "" {
		return func(*v1alpha1.RolloutGuard) bool { return true }, nil
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector is not valid (%w); write it as in team=payments", err)
	}
	ofWorkload := map[string]labels.Set{}
	key := func(namespace string, target v1alpha1.TargetReference) string {
		return namespace + "/" + target.String()
	}
	for _, kind := range rollout.Kinds() {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(string(kind.Name) + "List"))
		if err := c.List(ctx, &list, client.InNamespace(c.namespace)); apierrors.IsForbidden(err) {
			a.warn(fmt.Sprintf("You may not list %ss, so the selector may miss their guards.", kind.Name))
		} else if err != nil {
			return nil, fmt.Errorf("listing %ss for their labels: %w", kind.Name, err)
		}
		for i := range list.Items {
			ofWorkload[key(list.Items[i].Namespace, v1alpha1.TargetReference{Kind: kind.Name, Name: list.Items[i].Name})] = list.Items[i].Labels
		}
	}
	return func(guard *v1alpha1.RolloutGuard) bool {
		target := guard.Spec.TargetRef
		if _, listed := ofWorkload[key(guard.Namespace, target)]; !listed { // It may be newer than the list.
			var workload metav1.PartialObjectMetadata
			workload.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(string(target.Kind)))
			if c.Get(ctx, client.ObjectKey{Namespace: guard.Namespace, Name: target.Name}, &workload) == nil {
				ofWorkload[key(guard.Namespace, target)] = workload.Labels
			}
		}
		return selector.Matches(labels.Merge(ofWorkload[key(guard.Namespace, target)], guard.Labels))
	}, nil
}
