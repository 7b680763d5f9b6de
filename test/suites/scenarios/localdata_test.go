package scenarios

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/slice"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

// These scenarios are about what a pod that has worked keeps to itself. With no guard, the pod stays in each.

func TestCanaryThatServesWhileItsExporterCrashes(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	template := templates{stage.Sidecar("--obey"), stage.EmptyDir("files", "/srv/files")}
	zk := s.StatefulSet(2, stage.Running(template...)).AwaitRolledOut()
	zk.Edit(stage.Partition(1))
	zk.Apply(append(template, stage.Release("canary"))...)
	canary := s.AwaitPod("zk-1", func(pod *corev1.Pod) bool { return stage.ReleaseOf(pod) == "canary" && stage.Ready(pod) })
	owned := &corev1.ConfigMap{ObjectMeta: s.Meta("shards"), Data: map[string]string{"0": "mine"}}
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: canary.Name, UID: canary.UID}}
	s.Create(owned)
	crash(s, canary.Name)
	zk.Apply(append(template, stage.BadImage())...)
	s.ExpectKept(canary)

	finding := zk.Guard().AwaitFinding(v1alpha1.FindingStaleRevision, v1alpha1.VetoStillServing, v1alpha1.VetoLocalData)

	s.Expect(finding.Message).To(And(ContainSubstring("volume files"), ContainSubstring("ConfigMap shards")))
	s.ExpectNoChanges()
}

func TestEmptyDirBesideAClaim(t *testing.T) {
	t.Parallel()
	for path, lost := range map[string]bool{"/srv/files": true, "/tmp": false} {
		t.Run(path, func(t *testing.T) {
			s := newStage(t)
			s.LetMembersSeeEachOther()
			template := templates{stage.Args("--obey"), stage.EmptyDir("files", path)}
			zk := s.StatefulSet(1, stage.Running(template...), withClaims(s, 1)).AwaitRolledOut()
			member := crash(s, "zk-0")[0]
			zk.Apply(append(template, stage.Release("v2"))...)
			s.ExpectKept(member)

			if guard := zk.Guard(); lost {
				expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoLocalData, "volume files")
			} else {
				s.ExpectChanges("evict zk-0")
			}
		})
	}
}

func TestReadyPodKeepsItsEmptyDirFromAMisspeltImage(t *testing.T) {
	s := newStage(t)
	upgrade := s.HeldUpgrade(append(s.Slots(1), stage.EmptyDir("files", "/srv/files")), stage.Unschedulable, stage.BadImage())

	expectRefusal(s, upgrade.Guard(stage.Proactive), v1alpha1.FindingHeldResource, v1alpha1.VetoLocalData, upgrade.Old.Name)
}

func TestBadEditWhileAMemberIsDownForAnotherReason(t *testing.T) {
	s := newStage(t)
	s.LetMembersSeeEachOther()
	settings := s.Settings("good")
	zk := s.StatefulSet(1, stage.Running(stage.CopiesSettings, stage.Args("--obey"))).AwaitRolledOut()
	member := crash(s, "zk-0")[0]
	settings.SetMode("bad")
	s.ExpectKept(member)

	zk.Guard(stage.Proactive).AwaitFinding(v1alpha1.FindingOutdatedPod, v1alpha1.VetoLocalData, v1alpha1.VetoUntriedRevision)

	s.Order("zk-0", "")
	s.Expect(s.AwaitPod("zk-0", stage.Ready).UID).To(Equal(member.UID))
}

func TestStalePodThatKeepsADeletedClaim(t *testing.T) {
	s := newStage(t)
	zk := s.StatefulSet(1, stage.Running(stage.Crashing()), withClaims(s, 1))
	broken := s.AwaitPod("zk-0", stage.CrashLooping)
	s.MustKubectl("delete pvc data-zk-0 --wait=false")
	zk.Apply(stage.Release("fixed"))
	s.ExpectKept(broken)

	expectRefusal(s, zk.Guard(stage.Proactive), v1alpha1.FindingStaleRevision, v1alpha1.VetoWouldDeleteClaim, "data-zk-0 has been deleted")
}

func TestHolderThatOwnsSomethingThatRuns(t *testing.T) {
	t.Parallel()
	for name, object := range slice.Third(map[string]func(*stage.Stage) client.Object{
		"pod worker": func(s *stage.Stage) client.Object {
			template := stage.PodTemplate("worker", nil)
			pod := &corev1.Pod{ObjectMeta: s.Meta("worker"), Spec: template.Spec}
			pod.Labels = template.Labels
			return pod
		},
		"StatefulSet worker": func(s *stage.Stage) client.Object { return s.NewWorkload(v1alpha1.KindStatefulSet, "worker") },
	}) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			upgrade, worker := s.StuckUpgrade(1, forLife()), object(s)
			worker.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: upgrade.Old.Name, UID: upgrade.Old.UID}})
			s.Create(worker)
			s.Eventually(s.PodsOf).WithArguments("worker").Should(ContainElement(Satisfy(stage.Ready)))

			expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoLocalData, name+", which it owns")

			s.Delete(worker)
			s.AwaitLeader("v2")
		})
	}
}

func TestConfigMapThatAnUndoWouldDeleteWithItsReplicaSet(t *testing.T) {
	s := newStage(t)
	settings := s.Settings("good")
	upgrade := s.StuckUpgrade(1, forLife(), stage.WithMode)
	settings.Edit(func(configMap *corev1.ConfigMap) { configMap.OwnerReferences = upgrade.Waiter.OwnerReferences })

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoLocalData, "an undo would delete ReplicaSet "+ownerOf(upgrade.Waiter))
}

func TestSuccessorWhoseDataAnUndoWouldDelete(t *testing.T) {
	s := newStage(t)
	upgrade := s.StuckUpgrade(1, forLife(), stage.EmptyDir("queue", "/queue"))

	expectRefusal(s, upgrade.Guard(), v1alpha1.FindingLeaderLock, v1alpha1.VetoLocalData, "an undo would delete whatever it keeps in volume queue")
}

func TestUnreadyMemberThatItsServicePublishes(t *testing.T) {
	t.Parallel()
	for name, published := range map[string]bool{"published": true, "not published": false} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.Create(&corev1.Service{ObjectMeta: s.Meta("peers"), Spec: corev1.ServiceSpec{
				ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": "zk"}, PublishNotReadyAddresses: published,
			}})
			files := stage.EmptyDir("files", "/srv/files")
			zk := s.StatefulSet(1, stage.Running(files)).AwaitRolledOut()
			zk.Apply(files, stage.NeverReady(), stage.Release("v2"))
			member := s.AwaitPod("zk-0", func(pod *corev1.Pod) bool { return stage.ReleaseOf(pod) == "v2" && stage.RunningUnready(pod) })
			zk.Apply(files)
			s.ExpectKept(member)

			if guard := zk.Guard(stage.UnreadyAfter("1s")); published {
				expectRefusal(s, guard, v1alpha1.FindingStaleRevision, v1alpha1.VetoLocalData, "Service peers sends clients")
			} else {
				s.ExpectChanges("evict zk-0")
			}
		})
	}
}

func TestWaiterWhoseReplacementWouldPreemptABatchPod(t *testing.T) {
	s := newStage(t)
	s.AddNode("0", nil)
	low := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Value: -10}
	s.Create(low)
	s.DeleteAtEnd(low)
	third := templates{s.OnOwnNodes(), stage.Requests(corev1.ResourceMemory, "20Gi")}
	upgrade := s.StuckUpgrade(1, forLife(third...))
	batch := &corev1.Pod{ObjectMeta: s.Meta("batch"), Spec: stage.PodTemplate("batch", third).Spec}
	batch.Spec.PriorityClassName = low.Name
	s.Create(batch)
	s.AwaitPod(batch.Name, stage.Ready)

	upgrade.Guard().AwaitFinding(v1alpha1.FindingLeaderLock, v1alpha1.VetoWouldPreempt)
	s.ExpectNoChanges()
	s.ExpectKept(batch, upgrade.Old)

	s.Delete(batch)
	s.AwaitLeader("v2")
}
