package gate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file asks whether a revision would start with the same inputs as its serving pods did. Those pods may
// have the only good copy of a configuration, in their memory.

// changedInput names an input of a revision that is not known to be the same, or returns "".
func (g Gate) changedInput(revision rollout.Pod, serving []rollout.Pod) string {
	baseline := change.Baseline{Revision: revision, Pods: serving, Remembered: g.Guard.Status.WorkingInputs}
	for _, input := range change.Since(baseline, g.Snapshot).Inputs {
		reads := fmt.Sprintf("Old revision %s reads %s", revision.Revision, input.Reference)
		switch {
		case input.Kind == change.KindImage:
			return fmt.Sprintf("The new pod runs other content under the same image name %.256q, so old revision %s may not get its own again.",
				input.Name, revision.Revision)
		case input.State == change.Gone:
			return reads + ", which is gone."
		case input.State == change.Changed:
			return reads + ", which has changed since its pod started."
		case input.State == change.Written:
			return reads + ", which may have changed since its pod started."
		case input.State == change.Unread:
			return reads + ", and the guardian cannot see whether that still exists or has changed."
		case input.Kind == rollout.KindSecret && !g.trustsSecrets():
			return reads + ", which looks unchanged. That counts only with the guard's evidence set to Extended."
		}
	}
	if store := revision.ReadOnlyStore(); store != "" {
		return fmt.Sprintf("Old revision %s only reads %s, and the guardian cannot see whether something else has changed the files.", revision.Revision, store)
	}
	return ""
}

// unseenInput says that the release seems to be about an input that the guardian cannot see, or returns "". Both revisions would read that input.
func (g Gate) unseenInput(old *appsv1.ReplicaSet) string {
	before, differences := rollout.TemplatePod(old), change.TemplateSince(old.Name, g.Snapshot)
	if len(before.ConfigKeys()) == 0 && slices.ContainsFunc(differences, change.IsChecksum) {
		return fmt.Sprintf("The release changes the checksum of a configuration that old revision %s does not mount. "+
			"Both revisions may read that configuration from the API server.", old.Name)
	}
	differsIn := func(prefix string) bool {
		return slices.ContainsFunc(differences, func(d rollout.Difference) bool { return strings.HasPrefix(d.Path, prefix) })
	}
	if hasStoredData(before) && differsIn("metadata.annotations") && !differsIn("spec.") {
		return fmt.Sprintf("The release only restarts the pods, perhaps for a change among their stored files. Old revision %s would read those files too.", old.Name)
	}
	return ""
}

// editedInPlace names a serving pod that may work only because of a change that its template lacks, or returns "".
func editedInPlace(serving []rollout.Pod) string {
	if i := slices.IndexFunc(serving, rollout.Pod.EditedInPlace); i >= 0 {
		return fmt.Sprintf("The image or the resources of pod %s were changed in place, so its template may not work.", serving[i].Name)
	}
	return ""
}

// trustsSecrets reports whether a Secret's metadata may count in favour of a removal. The right to read it must not make
// the default policy bolder, and that policy passes on only locks.
func (g Gate) trustsSecrets() bool {
	forLock := slices.ContainsFunc(g.Findings, diagnose.Finding.HandsOverLock)
	return !forLock || g.Policy.ExtendedEvidence()
}

// uncheckedReference names something else that the old template needs and that cannot be looked up, or returns "".
// The rehearsal shows that it exists only if the new template needs it too. For a Secret, the new pod must also start.
func (g Gate) uncheckedReference(old *appsv1.ReplicaSet) string {
	shared, read := rollout.References(&g.Deployment().New.Spec.Template.Spec), rollout.TemplatePod(old).ConfigKeys()
	starts := slices.ContainsFunc(g.TargetPods(), rollout.Pod.Launched)
	for _, reference := range rollout.References(&old.Spec.Template.Spec) {
		_, isInput := read[reference.Whole()]
		switch rehearsed := slices.Contains(shared, reference); {
		case reference.Kind == rollout.KindServiceAccount && !rehearsed:
			return fmt.Sprintf("Old revision %s runs as %s. The new one does not, and the guardian cannot see whether it still has its rights.", old.Name, reference)
		case reference.Readable() || isInput:
		case !rehearsed:
			return fmt.Sprintf("Old revision %s needs %s. The new one does not, and the guardian may not read it to see that it still exists.", old.Name, reference)
		case reference.Kind == rollout.KindSecret && !starts:
			return fmt.Sprintf("Old revision %s needs %s. No new pod has started with it, and the guardian may not read it to see that it still exists.",
				old.Name, reference)
		}
	}
	return ""
}

// dueToBePruned names an object that only the old revision needs, or returns "". An operator or a deployment tool deletes such
// an object once the new pod is Ready, which is before the new revision has passed its probation.
func (g Gate) dueToBePruned(old *appsv1.ReplicaSet) string {
	manager := change.Pruner(g.Workload)
	if manager == "" {
		return ""
	}
	kept := objectsOf(g.Deployment().New)
	for _, object := range objectsOf(old) {
		if !slices.Contains(kept, object) {
			return fmt.Sprintf("Old revision %s needs %s. The new one does not, so %.300s may delete it as soon as a new pod is Ready.", old.Name, object, manager)
		}
	}
	return ""
}

// objectsOf lists the objects that a ReplicaSet's pods use, including the optional ones.
func objectsOf(set *appsv1.ReplicaSet) []rollout.Reference {
	objects := slices.SortedFunc(maps.Keys(rollout.TemplatePod(set).ConfigKeys()), rollout.Reference.Compare)
	for _, reference := range rollout.References(&set.Spec.Template.Spec) {
		objects = append(objects, reference.Whole())
	}
	return objects
}

// unrehearsedNeed names something outside the old template that it depends on and the new one does not, or returns "". An
// upgrade that drops such a need may have removed the thing too, and no new pod would show that.
func (g Gate) unrehearsedNeed(old *appsv1.ReplicaSet) string {
	rehearsed := surroundingsOf(rollout.TemplatePod(g.Deployment().New))
	for _, need := range surroundingsOf(rollout.TemplatePod(old)) {
		if !slices.Contains(rehearsed, need) {
			return fmt.Sprintf("Old revision %s needs %.300s. The new one does not, and the guardian cannot see that this is still there.", old.Name, need)
		}
	}
	return ""
}

// lostService says that only the old template has the address of a Service which may be gone or is due to be pruned, or returns "".
func (g Gate) lostService(old *appsv1.ReplicaSet) string {
	if g.Prerequisites.ServicesUnread {
		return "The namespace's Services may not be listed, so nothing shows that the old revision has those that it needs, or that they would lead to the new pod."
	}
	kept := rollout.TemplatePod(g.Deployment().New).AddressedServices(old.Namespace)
	for _, name := range rollout.TemplatePod(old).AddressedServices(old.Namespace) {
		exists := slices.ContainsFunc(g.Prerequisites.Services, func(service corev1.Service) bool { return service.Name == name })
		if !slices.Contains(kept, name) && (!exists || change.Pruner(g.Workload) != "") {
			// The name is left out, because it comes from a variable's value.
			return fmt.Sprintf("A variable or an argument of old revision %s has the address of a Service. The new one does not, "+
				"and that Service is gone or may soon be deleted.", old.Name)
		}
	}
	return ""
}

// failingDependency says that the old template has the address of a Service whose pods are all unready, or returns "". The serving
// pod has got past its start, and a new pod of either revision may wait for that Service.
func (g Gate) failingDependency(old *appsv1.ReplicaSet, serving rollout.Pod) string {
	addressed := rollout.TemplatePod(old).AddressedServices(old.Namespace)
	for i := range g.Prerequisites.Services {
		service := &g.Prerequisites.Services[i]
		if !slices.Contains(addressed, service.Name) || len(service.Spec.Selector) == 0 || serving.SelectedBy(service) {
			continue
		}
		if !slices.ContainsFunc(g.Prerequisites.Rivals.Neighbours, func(object corev1.Pod) bool {
			pod := rollout.Pod{Pod: &object}
			return pod.SelectedBy(service) && pod.Active() && pod.Ready()
		}) {
			return fmt.Sprintf("Old revision %s has the address of Service %s, which has no Ready pod. Neither revision may start without it.", old.Name, service.Name)
		}
	}
	return ""
}

// newServiceLink names a variable that the serving pod started without, and that its revision's next pod would get. Otherwise it returns "".
func (g Gate) newServiceLink(old *appsv1.ReplicaSet, serving rollout.Pod) string {
	for i := range g.Prerequisites.Services {
		service := &g.Prerequisites.Services[i]
		// An operator creates a Service of its own once it runs, and so must be able to start with it.
		isNew := service.CreationTimestamp.After(serving.StartedAt()) && len(service.OwnerReferences) == 0
		ofThisRelease := service.CreationTimestamp.After(g.releaseBegan(serving)) && !serving.SelectedBy(service)
		if variable, likely := rollout.TemplatePod(old).LinkOf(service); variable != "" && isNew && (likely || ofThisRelease) {
			return fmt.Sprintf("Service %s is newer than pod %s, and gives each new pod the variable %s=tcp://..., which old revision %s may take for its own setting.",
				service.Name, serving.Name, variable, old.Name)
		}
	}
	return ""
}

// understoodField matches the fields of a template whose change leaves the old revision as able to start as it was: the
// program's own settings, and those that another check covers.
var understoodField = regexp.MustCompile(`^metadata\.|^spec\.(` +
	`(initC|c)ontainers(\[[^]]*\]\.(image|imagePullPolicy|command|args|workingDir|env|envFrom|ports|resources|resizePolicy|restartPolicy|` +
	`volumeMounts|\w+Probe|lifecycle|terminationMessage\w+))|volumes|resources|resourceClaims|terminationGracePeriodSeconds|` +
	`nodeSelector|tolerations|affinity|topologySpreadConstraints|schedulerName|priorityClassName|runtimeClassName|` +
	`serviceAccount(Name)?|imagePullSecrets|enableServiceLinks)\b`)

// unrehearsedField names any other field in which the templates differ, or returns "". An upgrade often changes such a field
// because the cluster has changed, as when a policy now demands a securityContext, and only the new value is rehearsed.
func (g Gate) unrehearsedField(old *appsv1.ReplicaSet) string {
	for _, difference := range change.TemplateSince(old.Name, g.Snapshot) {
		if !understoodField.MatchString(difference.Path) && !ofAddedContainer(old, difference.Path) {
			return fmt.Sprintf("The templates differ in %.200s, and nothing shows that a pod can still start as old revision %s has it.",
				difference.Path, old.Name)
		}
	}
	return ""
}

func ofAddedContainer(old *appsv1.ReplicaSet, path string) bool {
	_, rest, inContainer := strings.Cut(path, "ontainers[")
	return inContainer && !slices.ContainsFunc(rollout.TemplatePod(old).Containers(), func(c rollout.Container) bool {
		return strings.HasPrefix(rest, c.Spec.Name+"]")
	})
}

// serviceVariable matches a use of a variable that the kubelet sets for a Service, in the syntax of Kubernetes or of a shell.
var serviceVariable = regexp.MustCompile(`\$[({]?(\w+_(?:SERVICE_HOST|SERVICE_PORT|PORT_\d+_[A-Z]+))`)

// surroundingsOf describes what a pod needs of its cluster that is no object which the guardian could look up.
func surroundingsOf(pod rollout.Pod) (needs []string) {
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].HostPath; source != nil {
			needs = append(needs, fmt.Sprintf("host path %q", source.Path))
		}
	}
	if name := pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		needs = append(needs, "scheduler "+name)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			needs = append(needs, "a nearby pod with the labels "+metav1.FormatLabelSelector(term.LabelSelector))
		}
	}
	for _, container := range pod.Containers() {
		texts := slices.Concat(container.Spec.Command, container.Spec.Args)
		for _, variable := range container.Spec.Env {
			texts = append(texts, variable.Value)
		}
		for _, match := range serviceVariable.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
			if !strings.HasPrefix(match[1], "KUBERNETES_") {
				needs = append(needs, "the Service behind the variable "+match[1])
			}
		}
	}
	if ptr.Deref(pod.Spec.EnableServiceLinks, true) {
		needs = append(needs, "the namespace's Services to give it the variables that it had")
	}
	return needs
}

// changedAdmission names a way in which admission now treats pods otherwise than it did the serving pod, or returns "". The old revision's
// next pod would be treated so too.
func (g Gate) changedAdmission(old *appsv1.ReplicaSet, serving rollout.Pod) string {
	for _, pod := range g.TargetPods() {
		if !g.Read.Has(rollout.InputWholeObjects) || serving.Revision != old.Name {
			break // A removal is always confirmed on whole objects.
		}
		if lost := change.Admission(serving, rollout.TemplatePod(old), pod, rollout.TemplatePod(g.Deployment().New)); lost != "" {
			return fmt.Sprintf("Admission may have changed since pod %s was created: %.300s. Old revision %s may not work that way.", serving.Name, lost, old.Name)
		}
	}
	return ""
}

// unansweredGate names a readiness gate of a serving pod that nothing has set on any new pod, or returns "". If the gate's
// controller is down, no pod of either revision becomes Ready again.
func (g Gate) unansweredGate(serving rollout.Pod) string {
	for _, gate := range serving.Spec.ReadinessGates {
		if !slices.ContainsFunc(g.TargetPods(), func(pod rollout.Pod) bool {
			return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == gate.ConditionType })
		}) {
			return fmt.Sprintf("A pod needs the readiness gate %.316s, and nothing has set that on a new pod, so its controller may be down.", gate.ConditionType)
		}
	}
	return ""
}
