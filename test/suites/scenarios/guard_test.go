package scenarios

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func guardManifest(spec string) string {
	return "apiVersion: rollout-guardian.io/v1alpha1\nkind: RolloutGuard\nmetadata: {name: zk}\nspec: {" + spec + "}"
}

func TestBadGuardsAreRefusedAtApply(t *testing.T) {
	s := newStage(t)
	const set, deployment = "targetRef: {kind: StatefulSet, name: zk}, ", "targetRef: {kind: Deployment, name: zk}, "
	for spec, sentence := range map[string]string{
		"":                                 "spec.targetRef: Required",
		"targetRef: {kind: Job, name: zk}": `supported values: "StatefulSet", "Deployment", "DaemonSet"`,
		"targetRef: {kind: StatefulSet, name: 'zk-*'}":             "the name of one workload",
		"targetRef: {apiVersion: v1, kind: StatefulSet, name: zk}": `supported values: "apps/v1"`,
		set + "stuckAfter: -1m":                                    "a duration of zero or more",
		set + "stuckAfter: 1d":                                     "such as 90s, 10m or 1h30m",
		set + "stuckAfter: 9999999999h":                            "such as 90s, 10m or 1h30m",
		set + "staleRevision: {unreadyAfter: ''}":                  "such as 90s, 10m or 1h30m",
		set + "maxAttempts: -1":                                    "greater than or equal to 0",
		set + "mode: enforce":                                      `supported values: "Enforce", "Approve", "Observe"`,
		set + "staleRevision: {action: Recreate}":                  `supported values: "Report", "Evict", "Delete"`,
		set + "stuckafter: 1m":                                     `unknown field "spec.stuckafter"`,
		deployment + "leaderLock: {action: Delete}":                "for a Deployment, leaderLock.action is Report or Recreate",
		set + "leaderLock: {action: Recreate}":                     "for a StatefulSet, leaderLock.action is Report, Evict or Delete",
		set + "heldResource: {action: Recreate}":                   "applies only to a Deployment",
		set + "leaderLock: {lockRef: {kind: Secret, name: a}}":     `supported values: "Lease", "ConfigMap"`,
		set + "leaderLock: {lockRef: {kind: Lease, name: ../a}}":   "the name of one lock",
		deployment + "staleRevision: {action: Evict}":              "for another kind use Report",
	} {
		s.Expect(s.Kubectl(guardManifest(spec), "apply", "--filename=-")).Error().To(MatchError(ContainSubstring(sentence)), spec)
	}

	s.Expect(s.Kubectl(guardManifest(set), "apply", "--filename=-")).Error().NotTo(HaveOccurred())
	for _, changed := range []string{deployment, "targetRef: {kind: StatefulSet, name: other}"} {
		_, err := s.Kubectl(guardManifest(changed), "apply", "--filename=-")
		s.Expect(err).To(MatchError(ContainSubstring("the target cannot be changed; create another RolloutGuard")))
	}
	_, err := s.Kubectl(guardManifest("targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: zk}"), "apply", "--filename=-")
	s.Expect(err).NotTo(HaveOccurred())
}

func TestSamplesAreValid(t *testing.T) {
	s := newStage(t)
	samples, err := filepath.Glob(filepath.Join(s.Cluster.Binaries.Root, "config", "samples", "*.yaml"))
	s.Expect(samples, err).NotTo(BeEmpty())
	s.Expect(strings.Count(s.MustKubectl("create --dry-run=server --filename=config/samples"), "created")).To(Equal(len(samples)))
}

// kstatusOf reads a guard as Flux, kpt and Helm 4's --wait do.
func kstatusOf(s *stage.Stage, guard stage.Guard) kstatus.Status {
	s.T.Helper()
	object := unstructuredGuard(s, guard.Name)
	s.Expect(s.Read(object)()).To(Succeed())
	result, err := kstatus.Compute(object)
	s.Expect(err).NotTo(HaveOccurred())
	return result.Status
}

func unstructuredGuard(s *stage.Stage, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RolloutGuard"))
	object.SetNamespace(s.Namespace)
	object.SetName(name)
	return object
}

func TestUnseenGuardIsInProgress(t *testing.T) {
	s := newStage(t)
	object := unstructuredGuard(s, "zk")
	object.Object["spec"] = map[string]any{"targetRef": map[string]any{"kind": "StatefulSet", "name": "zk"}}

	s.Create(object)

	s.Expect(kstatus.Compute(object)).To(HaveField("Status", kstatus.InProgressStatus))
}

func TestMissingTarget(t *testing.T) {
	s := newStage(t)
	guard := s.Guard("zk", v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"}, stage.StuckAfter("1h"))

	s.Expect(guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonTargetNotFound)).
		To(ContainSubstring("StatefulSet/zk does not exist"))
	s.Expect(kstatusOf(s, guard)).To(Equal(kstatus.CurrentStatus))
	guard.ExpectQuiet()

	s.StatefulSet(1)
	guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonGuarding)
}

func TestUnknownProfile(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1)
	zk.BreakAndRevert("zk-0")
	guard := zk.Guard(func(spec *v1alpha1.RolloutGuardSpec) { spec.Profile = "cautious" })

	s.Expect(guard.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonUnknownProfile)).
		To(ContainSubstring("Choose one of careful, proactive, quick"))
	s.Expect(kstatusOf(s, guard)).To(Equal(kstatus.FailedStatus))
	guard.ExpectQuiet()
	s.Expect(s.Changes()).To(BeEmpty())

	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) { spec.Profile = "careful" })
	finding := guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAwaitingApproval)
	s.Expect(kstatusOf(s, guard)).To(Equal(kstatus.CurrentStatus), "a stuck workload must not fail the GitOps run that fixes it")
	s.Expect(guard.Status().EffectivePolicy).To(And(
		HaveField("StuckAfter", BeEquivalentTo("2s")),                           // the guard
		HaveField("StaleRevision.UnreadyAfter", BeEquivalentTo("1h")),           // the profile
		HaveField("MaxAttempts", HaveValue(BeEquivalentTo(4))),                  // the chart's defaults
		HaveField("StaleRevision.Action", BeEquivalentTo(v1alpha1.ActionEvict)), // built in
	))
	s.Expect(s.MustKubectl("get rg")).To(MatchRegexp(
		`NAME +TARGET +MODE +READY +STUCK +WHY +NEXT +AGE\nzk +zk +Approve +True +True +StaleRevision +Approve ` + finding.ID))
}

func TestSecondGuard(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	older := zk.Guard()
	younger := s.Guard("zk-too", older.Get().Spec.TargetRef, stage.InMode(v1alpha1.ModeObserve))

	s.Expect(younger.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDuplicateGuard)).
		To(ContainSubstring("RolloutGuard zk already guards"))
	s.Expect(older.AwaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSharedTarget)).
		To(ContainSubstring("also guarded by zk-too"))
	zk.BreakAndRevert("zk-0")
	expectRefusal(s, older, v1alpha1.FindingStaleRevision, v1alpha1.VetoObserveMode, "The mode is Observe")
	younger.ExpectQuiet()

	s.Delete(younger.Object())
	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}
