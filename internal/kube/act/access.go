package act

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
)

func (n namespaced) checkAccess(ctx context.Context, e effects.CheckAccess) error {
	review, err := n.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               serviceaccount.MakeUsername(n.namespace, e.ServiceAccount),
			Groups:             append(serviceaccount.MakeGroupNames(n.namespace), user.AllAuthenticated),
			ResourceAttributes: &e.Access,
		},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return fmt.Errorf("ServiceAccount %s may not %s %s in namespace %s, so no pod could take the lock again",
			e.ServiceAccount, e.Access.Verb, e.Access.Resource, e.Access.Namespace)
	}
	return err
}
