package observe

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// MissingForRecreate names what the controller may not do in a namespace, of all that a Recreate
// and its undo need. To find that out halfway would mean an outage.
func MissingForRecreate(ctx context.Context, client kubernetes.Interface, namespace string) (missing []string, err error) {
	for _, need := range []authorizationv1.ResourceAttributes{
		{Verb: "patch", Group: "apps", Resource: "replicasets"},
		{Verb: "delete", Group: "apps", Resource: "replicasets"},
		{Verb: "delete", Resource: "pods"},
		{Verb: "patch", Group: "coordination.k8s.io", Resource: "leases"},
	} {
		need.Namespace = namespace
		question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need}}
		answer, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		if err != nil {
			return nil, fmt.Errorf("asking whether the guardian may %s %s: %w", need.Verb, need.Resource, err)
		}
		if !answer.Status.Allowed {
			missing = append(missing, need.Verb+" "+need.Resource)
		}
	}
	return missing, nil
}
