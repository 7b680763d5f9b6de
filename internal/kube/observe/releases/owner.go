package releases

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// readOwner fills in an owner, if it is in the release's namespace and in a group that may be read.
func (w *Watch) readOwner(ctx context.Context, namespace string, owner *rollout.ReleaseOwner) error {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	if !slices.Contains(w.config.OwnerAPIGroups, kind.Group) {
		return nil
	}
	mapping, err := w.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil || mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return err
	}
	object, err := w.dynamic.Resource(mapping.Resource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	owner.Resource, owner.UID, owner.Generation = mapping.Resource.Resource, object.GetUID(), object.GetGeneration()
	owner.Error, owner.Settled = readConditions(object)
	if nudged, err := time.Parse(time.RFC3339, object.GetAnnotations()[v1alpha1.AnnotationNudge]); err == nil {
		owner.NudgedAt = nudged
	}
	return nil
}

// aboutASecret matches errors that may repeat a Secret's content, as those of a failed patch do.
var aboutASecret = regexp.MustCompile(`(?i)secret`)

// readConditions reads the failure, or the success, that helm-operator or helm-operator-plugins reports.
func readConditions(object *unstructured.Unstructured) (failure string, settled bool) {
	conditions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	list, _ := conditions.([]any)
	deployed, failed := false, false
	for _, item := range list {
		condition, _ := item.(map[string]any)
		if condition["status"] != string(metav1.ConditionTrue) {
			continue
		}
		switch condition["type"] {
		case "Deployed":
			deployed = true
		case "ReleaseFailed":
			failed = true
			failure, _ = condition["message"].(string)
		}
	}
	switch {
	case strings.Contains(failure, "RolloutFence"): // It is the hold's own denial.
		return "", false
	case aboutASecret.MatchString(failure):
		return "(withheld, since it may show a Secret; read the resource's status)", false
	default:
		return fmt.Sprintf("%.512s", failure), deployed && !failed
	}
}
