package cause

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Owner returns a sentence that names what manages a workload, or "". A change to the workload itself
// would be put back. A GitOps tool comes before Helm, which it may be running.
func Owner(workload rollout.Workload) string {
	labels, annotations := workload.GetLabels(), workload.GetAnnotations()
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	var owner string
	switch references := workload.GetOwnerReferences(); {
	case len(references) > 0:
		reference := cmp.Or(metav1.GetControllerOfNoCopy(workload), &references[0])
		owner = reference.Kind + "/" + reference.Name
	case cmp.Or(application, labels["argocd.argoproj.io/instance"]) != "":
		owner = "the Argo CD Application " + cmp.Or(application, labels["argocd.argoproj.io/instance"])
	case labels["helm.toolkit.fluxcd.io/name"] != "":
		owner = "the Flux HelmRelease " + labels["helm.toolkit.fluxcd.io/name"]
	case labels["kustomize.toolkit.fluxcd.io/name"] != "":
		owner = "the Flux Kustomization " + labels["kustomize.toolkit.fluxcd.io/name"]
	case annotations[rollout.AnnotationReleaseName] != "":
		owner = "the Helm release " + annotations[rollout.AnnotationReleaseName]
	default:
		return ""
	}
	return fmt.Sprintf("The %s is managed by %.320s, so make any change to its spec there.", workload.Target().Kind, owner)
}
