package rollout

import (
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// Preflight is the ReplicaSet with which a Recreate checks the old revision, and its pods. The Deployment owns none of them.
type Preflight struct {
	// Set is nil before the ReplicaSet is created, and once it is gone.
	Set  *appsv1.ReplicaSet
	Pods []Pod
}

// OfAPreflight reports whether a ReplicaSet or a pod belongs to a preflight.
func OfAPreflight(object metav1.Object) bool {
	return object.GetLabels()[v1alpha1.LabelPreflight] != ""
}

// PreflightName names the ReplicaSet of a preflight. The name is short enough for Kubernetes to keep all of it in the pod's name.
func PreflightName(deployment, findingID string) string {
	return fmt.Sprintf("%s-preflight-%.8s", strings.TrimRight(fmt.Sprintf("%.38s", deployment), ".-"), findingID)
}

var preflightName = regexp.MustCompile(`-preflight-[0-9a-f]{8}$`)

// IsPreflightName reports whether a ReplicaSet's name is from PreflightName. An Event has the name, but not the labels.
func IsPreflightName(name string) bool { return preflightName.MatchString(name) }
