package change_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// threeReleases is a Deployment that has had the revisions a, m and b, an hour apart. The pod of b crashes.
func threeReleases(pods ...rollout.Pod) rollout.Snapshot {
	snapshot := Deployment(append(pods, Pod("b-11111", "b", CrashingFor(time.Minute)))...)
	deployment := snapshot.Deployment()
	deployment.Old = append(deployment.Old, ReplicaSet("m"))
	for i, set := range deployment.Sets() {
		set.Annotations, set.CreationTimestamp = map[string]string{rollout.AnnotationRevision: fmt.Sprint(i + 1)}, Ago(time.Duration(3-i)*time.Hour)
	}
	writtenBy("helm")(&snapshot)
	return snapshot
}

type edit func(*rollout.Snapshot)

func writtenBy(manager string) edit {
	return func(s *rollout.Snapshot) {
		entry := metav1.ManagedFieldsEntry{Manager: manager, Time: new(Ago(time.Hour)), FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:template":{}}}`)}
		s.Workload.SetManagedFields(append(s.Workload.GetManagedFields(), entry))
	}
}

// stopped adds a pod that was stopped a minute ago, and perhaps failed just before.
func stopped(name, failure string, count int32) edit {
	return func(s *rollout.Snapshot) {
		pod := corev1.ObjectReference{Kind: "Pod", Name: name, UID: types.UID(name)}
		if s.Evidence.Departed == nil {
			s.Evidence.Departed = map[types.UID][]corev1.Event{}
		}
		s.Evidence.Departed[pod.UID] = []corev1.Event{
			{InvolvedObject: pod, Reason: failure, Count: count, FirstTimestamp: Ago(2 * time.Minute), LastTimestamp: Ago(62 * time.Second)},
			{InvolvedObject: pod, Reason: "Killing", Message: "Stopping container app", LastTimestamp: Ago(time.Minute)},
		}
	}
}

func ofRelease(statuses ...rollout.ReleaseStatus) edit {
	return func(s *rollout.Snapshot) {
		s.Workload.SetAnnotations(map[string]string{rollout.AnnotationReleaseName: "shop", rollout.AnnotationReleaseNamespace: "ns"})
		s.Release = &rollout.HelmRelease{Name: "shop"}
		for i, status := range statuses { // Every half hour, so that every second version changes the template.
			s.Release.Records = append(s.Release.Records,
				rollout.ReleaseRecord{Version: i + 1, Status: status, CreatedAt: Ago(3*time.Hour - time.Duration(i)*30*time.Minute).Time})
		}
	}
}

func TestTheWayBack(t *testing.T) {
	t.Parallel()
	const old, undo = rollout.StatusSuperseded, "kubectl rollout undo deployment/app --to-revision=%d -n ns"
	a, m, brokenM := Pod("a-11111", "a"), Pod("m-11111", "m"), Pod("m-11111", "m", NewFor(time.Hour))
	history := ofRelease(old, old, old, old, rollout.StatusDeployed)
	for name, tc := range map[string]struct {
		snapshot rollout.Snapshot
		edits    []edit
		command  string
	}{
		"the previous revision serves":       {threeReleases(m), nil, fmt.Sprintf(undo, 2)},
		"an earlier one serves":              {threeReleases(a, brokenM), nil, fmt.Sprintf(undo, 1)},
		"nothing is known":                   {threeReleases(), nil, ""},
		"it worked until it was stopped":     {threeReleases(), []edit{stopped("m-11111", "Unhealthy", 1)}, fmt.Sprintf(undo, 2)},
		"it was never Ready":                 {threeReleases(), []edit{stopped("m-11111", "Unhealthy", 9)}, ""},
		"it crashed, and the one before not": {threeReleases(), []edit{stopped("m-11111", "BackOff", 1), stopped("a-11111", "Started", 1)}, fmt.Sprintf(undo, 1)},
		"by Helm":                            {threeReleases(m), []edit{history}, "helm rollback shop 4 -n ns"},
		"past a version that did not work":   {threeReleases(a, brokenM), []edit{history}, "helm rollback shop 2 -n ns"},
		"past one that Helm has failed":      {threeReleases(m), []edit{ofRelease(old, old, old, rollout.StatusFailed, old)}, "helm rollback shop 3 -n ns"},
		"with Helm's history unread":         {threeReleases(m), []edit{ofRelease()}, "helm rollback shop -n ns"},
		"whose previous version is bad":      {threeReleases(a, brokenM), []edit{ofRelease()}, ""},
		"by kubectl, in a Helm release":      {threeReleases(m), []edit{history, writtenBy("kubectl-set")}, fmt.Sprintf(undo, 2)},
		"by Argo CD":                         {threeReleases(m), []edit{writtenBy("argocd-controller")}, ""},
		"by an operator": {threeReleases(m), []edit{func(s *rollout.Snapshot) {
			s.Workload.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Store", Name: "shop"}})
		}}, ""},
	} {
		for _, edit := range tc.edits {
			edit(&tc.snapshot)
		}
		NewWithT(t).Expect(change.FindWayBack(tc.snapshot, Now()).Command).To(Equal(tc.command), name)
	}
}

func TestOnlyValuesThatHoldNoSecretAreShown(t *testing.T) {
	t.Parallel()
	for path, shown := range map[string]bool{
		"containers[app].image": true, "containers[app].resources.limits.memory": true, "containers[app].readinessProbe.httpGet.port": true,
		"nodeSelector.pool": true, "volumes[keys].secret.secretName": true, "containers[app].env[A].valueFrom.secretKeyRef.name": true,
		"containers[app].args": false, "containers[app].command": false, "containers[app].env[A].value": false,
		"containers[app].env[a].image].value": false, "containers[app].env[a].securityContext.b].value": false,
		"containers[app].readinessProbe.httpGet.path": false, "containers[app].livenessProbe.exec.command": false,
		"containers[app].readinessProbe.httpGet.httpHeaders[Authorization].value": false,
	} {
		text := change.Describe(rollout.Difference{Path: "spec." + path, Before: `"a"`, After: `"b"`})
		NewWithT(t).Expect(text).To(Equal(path + map[bool]string{true: ": a -> b"}[shown]))
	}
}

func TestAManifestAgainstTheCluster(t *testing.T) {
	t.Parallel()
	parse := func(spec string) rollout.Workload {
		var set appsv1.StatefulSet
		NewWithT(t).Expect(yaml.UnmarshalStrict([]byte("spec: "+spec), &set)).To(Succeed())
		return rollout.AsWorkload(&set)
	}
	live := parse(`{replicas: 5, serviceName: a, selector: {matchLabels: {a: b, c: d}}, template: {spec: {containers: [{name: proxy}, ` +
		`{name: app, image: "app:1", args: [a, b], ports: [{containerPort: 80, protocol: TCP}], resources: {limits: {cpu: "1"}}}]}}}`)
	for spec, want := range map[string]string{
		`{}`: "", `{replicas: 1}`: "", `{serviceName: b}`: "spec.serviceName",
		`{selector: {matchLabels: {a: b}}}`: "spec.selector.matchLabels.c",
		`{template: {spec: {containers: [{name: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 1000m}}}]}}}`: "",

		`{template: {spec: {containers: [{name: app, image: "app:2"}]}}}`: "spec.template.spec.containers[app].image",
		`{template: {spec: {containers: [{name: app, args: [a]}]}}}`:      "spec.template.spec.containers[app].args",
		`{template: {spec: {containers: [{name: new}]}}}`:                 "spec.template.spec.containers",
	} {
		NewWithT(t).Expect(change.Unmet(parse(spec), live)).To(Equal(want), spec)
	}
}

func TestLastWorkingRevisionOfAStatefulSetThatIsUpdatedByHand(t *testing.T) {
	t.Parallel()
	for strategy, want := range map[appsv1.StatefulSetUpdateStrategyType]string{
		appsv1.OnDeleteStatefulSetStrategyType: "m", appsv1.RollingUpdateStatefulSetStrategyType: "a",
	} {
		snapshot := StatefulSet(2, "a", "b", Pod("zk-0", "m"), Pod("zk-1", "b", CrashingFor(time.Minute)))
		snapshot.StatefulSet().Spec.UpdateStrategy.Type = strategy
		for i, name := range []string{"a", "m", "b"} {
			revision := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: name}, Revision: int64(i + 1)}
			revision.Data.Raw = []byte(`{"spec":{"template":{}}}`)
			snapshot.Evidence.Revisions = append(snapshot.Evidence.Revisions, revision)
		}

		working, _ := change.LastWorking(snapshot, Now())

		NewWithT(t).Expect(working.Name).To(Equal(want), string(strategy))
	}
}
