package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about what would be lost with a StatefulSet's pod.

// withClaims gives each member a bound claim, which goes when the StatefulSet is scaled down. No
// container mounts it, so it needs no storage driver.
func withClaims(s *stage.Stage, replicas int) stage.SetOption {
	modes, size := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	for i := range replicas {
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(s.Namespace, i)}, Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: size, ClaimRef: &corev1.ObjectReference{Namespace: s.Namespace, Name: fmt.Sprint("data-zk-", i)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/unused"}},
		}}
		s.Create(volume)
		s.DeleteAtEnd(volume)
	}
	return func(set *appsv1.StatefulSet) {
		set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
		}
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, StorageClassName: new(""), Resources: corev1.VolumeResourceRequirements{Requests: size},
		}}}
	}
}

func crash(s *stage.Stage, names ...string) (pods []*corev1.Pod) {
	s.T.Helper()
	for _, name := range names {
		// A pod's times are whole seconds, so it must run for two before its status can show that it was Ready.
		s.AwaitPod(name, func(pod *corev1.Pod) bool {
			return pod.Status.StartTime != nil && time.Since(pod.Status.StartTime.Time) > 2*time.Second
		})
		s.Order(name, "crash")
	}
	for _, name := range names {
		pods = append(pods, s.AwaitPod(name, stage.CrashLooping))
	}
	return pods
}

func TestClaimThatAScaleDownLeftToItsPod(t *testing.T) {
	s := newStage(t)
	s.Needs("persistentVolumeClaimRetentionPolicy", 27)
	zk := obedient(s, 3, withClaims(s, 3))
	broken := crash(s, "zk-1", "zk-2")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("data-zk-1")}
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
	s.Eventually(func() ([]metav1.OwnerReference, error) {
		err := s.Read(claim)()
		return claim.OwnerReferences, err
	}).Should(ContainElement(HaveField("UID", broken[0].UID)))
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(3)) })
	zk.Apply(stage.Release("fixed"))
	s.ExpectKept(broken...)
	uid, guard := claim.UID, zk.Guard()

	guard.Approve(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoWouldDeleteClaim).ID)
	finding := expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoWouldDeleteClaim, "data-zk-1")

	s.RunAdvice(finding.Message)
	s.Eventually(guard.Status).Should(HaveField("Findings", ContainElement(HaveField("Message", ContainSubstring("data-zk-2")))))
	s.RunAdvice(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoWouldDeleteClaim).Message)
	zk.AwaitRolledOut()
	s.Expect(s.Read(claim)()).To(Succeed())
	s.Expect(claim).To(And(HaveField("UID", uid), HaveField("DeletionTimestamp", BeNil())))
}

func TestPodThatServesWhileItsSidecarCrashes(t *testing.T) {
	t.Parallel()
	journal := stage.EmptyDir("wal", "/wal")
	scratch := stage.Volume("data", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	type vetoes = []v1alpha1.VetoReason
	for name, tc := range slice.Third(map[string]struct {
		first  templates
		claims int
		next   stage.Template
		vetoes vetoes
	}{
		"a cache with no claim":          {templates{stage.Sidecar("--obey"), scratch}, 0, stage.Release("v2"), vetoes{"StillServing", "LocalData"}},
		"a database, and a bad image":    {templates{stage.Sidecar("--obey"), journal}, 1, stage.BadImage(), vetoes{"StillServing", "LocalData"}},
		"an exporter that never started": {templates{stage.Sidecar("--exit=1"), scratch}, 0, stage.Release("v2"), vetoes{"StillServing", "LocalData"}},
		"nothing serves any more":        {templates{stage.Args("--obey"), scratch}, 0, stage.Release("v2"), vetoes{"LocalData"}},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.LetMembersSeeEachOther()
			options := []stage.SetOption{stage.Running(tc.first...)}
			if tc.claims > 0 {
				options = append(options, withClaims(s, tc.claims))
			}
			zk := s.StatefulSet(1, options...)
			s.AwaitPod("zk-0", func(pod *corev1.Pod) bool { return stage.Ready(pod) || stage.CrashLooping(pod) })
			member := crash(s, "zk-0")[0]
			zk.Apply(tc.next)
			s.ExpectKept(member)
			guard := zk.Guard()

			finding := guard.AwaitFinding(v1alpha1.FindingStaleRevision, tc.vetoes...)
			s.ExpectNoChanges()

			guard.Approve(finding.ID)
			s.ExpectChanges("evict zk-0")
		})
	}
}

// The main case must not be slowed down: a pod of a bad template has nothing to lose.
func TestPodThatNeverWorkedGoesWithItsSidecarAndScratchSpace(t *testing.T) {
	s := newStage(t)
	extras := templates{stage.Sidecar(), stage.Volume("tmp", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})}
	zk := s.StatefulSet(1, stage.Running(append(extras, stage.Crashing())...))
	s.AwaitPod("zk-0", stage.CrashLooping)
	zk.Apply(extras...)

	zk.Guard()

	zk.AwaitRolledOut()
	s.ExpectChanges("evict zk-0")
}

func TestSecondMemberIsNotRiskedOnAnUntriedFix(t *testing.T) {
	s := newStage(t)
	zk := obedient(s, 3)
	zk.Apply(stage.BadImage())
	s.AwaitPod("zk-2", stage.CannotPull)
	member := crash(s, "zk-0")[0]
	zk.Apply(stage.BadImage(), stage.Release("also bad"))
	guard := zk.Guard()

	expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoUntriedRevision, "Let zk-0 recover")

	s.Order("zk-0", "")
	s.ExpectChanges("evict zk-2")
	s.Expect(s.AwaitPod("zk-0", stage.Ready).UID).To(Equal(member.UID))
}

func TestGuardWithNoModeIsNoBolderThanTheLabels(t *testing.T) {
	t.Parallel()
	for name, tc := range slice.Third(map[string]struct {
		label string
		veto  v1alpha1.VetoReason
	}{
		"of the workload":   {"statefulset zk rollout-guardian.io/enabled=true rollout-guardian.io/mode=observe", v1alpha1.VetoObserveMode},
		"of the Namespace":  {"namespace NAMESPACE rollout-guardian.io/enabled=true", v1alpha1.VetoObserveMode},
		"through a profile": {"statefulset zk rollout-guardian.io/enabled=true rollout-guardian.io/profile=careful", v1alpha1.VetoAwaitingApproval},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			zk := s.StatefulSet(1)
			zk.BreakAndRevert("zk-0")
			s.MustKubectl("label " + strings.ReplaceAll(tc.label, "NAMESPACE", s.Namespace))
			generated := s.AwaitGuard("statefulset-zk")

			guard := zk.Guard()

			generated.AwaitGone()
			expectRefusal(s, guard, v1alpha1.FindingStaleRevision, tc.veto, "mode")
			guard.Edit(stage.InMode(v1alpha1.ModeEnforce))
			s.ExpectChanges("evict zk-0")
		})
	}
}

func TestBadTemplatesThatAlternate(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1).AwaitRolledOut()
	guard := zk.Guard(func(spec *v1alpha1.RolloutGuardSpec) { spec.MaxAttempts = new(int32(3)) })
	for round := range 4 {
		zk.Apply(stage.BadImage(), stage.Release(fmt.Sprint(round%2)))
		target := zk.Get().Status.UpdateRevision
		s.AwaitPod("zk-0", func(pod *corev1.Pod) bool { return revisionOf(pod) == target && stage.CannotPull(pod) })
	}

	zk.Apply(stage.BadImage(), stage.Release("0"))

	s.Expect(guard.AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoAttemptsExhausted).Message).To(ContainSubstring("already failed"))
	s.ExpectKept(s.AwaitPod("zk-0", stage.CannotPull))
	s.ExpectChanges("evict zk-0", "evict zk-0", "evict zk-0")

	zk.Apply(stage.Release("the real fix"))
	zk.AwaitRolledOut()
}

func TestPodThatOptsOut(t *testing.T) {
	t.Parallel()
	for name, stuck := range slice.Third(map[string]func(*stage.Stage) (pod string, kind v1alpha1.FindingType, guard func(...stage.GuardOption) stage.Guard){
		"a stale pod": func(s *stage.Stage) (string, v1alpha1.FindingType, func(...stage.GuardOption) stage.Guard) {
			zk := s.StatefulSet(1)
			return zk.BreakAndRevert("zk-0").Name, v1alpha1.FindingStaleRevision, zk.Guard
		},
		"a lock's holder": func(s *stage.Stage) (string, v1alpha1.FindingType, func(...stage.GuardOption) stage.Guard) {
			upgrade := s.StuckUpgrade(1, forLife())
			return upgrade.Old.Name, v1alpha1.FindingLeaderLock, upgrade.Guard
		},
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			pod, kind, newGuard := stuck(s)
			s.MustKubectl("label pod " + pod + " rollout-guardian.io/enabled=false")
			guard := newGuard()

			guard.Approve(guard.AwaitFinding(kind, v1alpha1.VetoPodOptedOut).ID)
			finding := expectRefusal(s, guard, kind, v1alpha1.VetoPodOptedOut, pod)

			s.RunAdvice(finding.Message)
			guard.AwaitHistory(v1alpha1.OutcomeSucceeded)
		})
	}
}
