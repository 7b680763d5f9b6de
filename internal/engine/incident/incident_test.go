package incident_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/incident"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// story reviews one guard again and again, and stores each result as the controller does.
type story struct {
	*WithT

	guard      *v1alpha1.RolloutGuard
	recoveries []time.Duration
}

func newStory(t *testing.T, mode v1alpha1.Mode) *story {
	t.Helper()
	guard := &v1alpha1.RolloutGuard{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "zk", UID: "guard"}}
	guard.Spec.TargetRef, guard.Spec.Mode = v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: "zk"}, mode
	return &story{WithT: NewWithT(t), guard: guard}
}

// see reviews a snapshot, some time after Now.
func (s *story) see(later time.Duration, snapshot rollout.Snapshot) review.Result {
	result := review.Run(review.NewInput(rollout.Observation{Guard: s.guard.DeepCopy(), Snapshot: snapshot}, policy.Config{}, Now().Add(later)))
	additions := incident.Additions{Incident: result.News.Ended}
	for _, pod := range result.News.Pods {
		additions.Pods = append(additions.Pods, pod.Record(rollout.PodOutput{}))
	}
	s.guard.Status, s.recoveries = result.Status, append(s.recoveries, result.News.Recoveries...)
	s.guard.Status.Archive = additions.To(result.Status.Archive)
	return result
}

func (s *story) history() []incident.Entry { return incident.History(s.guard, Now().Add(24*time.Hour)) }

func stale() rollout.Snapshot {
	return StatefulSet(1, "a", "b", Pod("zk-0", "a", CrashingFor(time.Hour)))
}

// readyAt is the replacement, which became Ready some time after Now.
func readyAt(later time.Duration) rollout.Snapshot {
	return StatefulSet(1, "b", "b", Pod("zk-0", "b", NewFor(0), ReadyFor(-later)))
}

func TestWhatComesOfARemedy(t *testing.T) {
	t.Parallel()
	failing := StatefulSet(1, "a", "b", Pod("zk-0", "b", PendingFor(0, "ImagePullBackOff")))
	scaledDown := With(StatefulSet(1, "b", "b"), func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32) })
	type step struct {
		at   time.Duration
		sees rollout.Snapshot
	}
	for name, tc := range map[string]struct {
		steps    []step
		recovery v1alpha1.Recovery
		state    string
		took     []time.Duration
	}{
		"it stays Ready": {
			[]step{{time.Minute, readyAt(time.Minute)}, {3 * time.Minute, readyAt(time.Minute)}, {4 * time.Minute, readyAt(time.Minute)}},
			v1alpha1.RecoveryRecovered, "Recovered",
			[]time.Duration{time.Hour + time.Minute},
		},
		"it has only just become Ready": {[]step{{time.Minute + 10*time.Second, readyAt(time.Minute)}}, v1alpha1.RecoveryPending, "Recovering", nil},
		"the new image is bad too":      {[]step{{time.Second, failing}, {2 * time.Minute, failing}}, v1alpha1.RecoveryNotRecovered, "Stuck", nil},
		"it fails at first": {
			[]step{{2 * time.Minute, failing}, {5 * time.Minute, readyAt(3 * time.Minute)}},
			v1alpha1.RecoveryRecovered, "Recovered",
			[]time.Duration{time.Hour + 3*time.Minute},
		},
		"a later template works": {
			[]step{{time.Second, failing}, {5 * time.Minute, StatefulSet(1, "c", "c", Pod("zk-0", "c"))}}, v1alpha1.RecoveryNotRecovered, "Recovered", nil,
		},
		"it is scaled to zero": {[]step{{time.Second, failing}, {2 * time.Second, scaledDown}}, v1alpha1.RecoveryPending, "Cleared", nil},
		"it is deleted":        {[]step{{time.Second, failing}, {2 * time.Second, rollout.Snapshot{}}}, v1alpha1.RecoveryNotRecovered, "Deleted", nil},
	} {
		s := newStory(t, v1alpha1.ModeEnforce)
		s.see(0, stale())
		for _, step := range tc.steps {
			s.see(step.at, step.sees)
		}
		entries := s.history()
		s.Expect(entries).To(HaveLen(1), name)
		s.Expect(entries[0].Remedies).To(HaveExactElements(And(HaveField("Outcome", v1alpha1.OutcomeSucceeded), HaveField("Recovery", tc.recovery))), name)
		s.Expect(entries[0].State()).To(Equal(tc.state), name)
		s.Expect(s.recoveries).To(Equal(tc.took), name)
	}
}

func TestObserveCountsOnlyWhatItWouldHaveRepaired(t *testing.T) {
	t.Parallel()
	s := newStory(t, v1alpha1.ModeObserve)
	s.see(0, stale())
	before := s.guard.Status.DeepCopy()
	s.see(10*time.Minute, stale())
	s.Expect(&s.guard.Status).To(BeComparableTo(before), "an incident that goes on must not rewrite the guard")
	s.see(20*time.Minute, readyAt(20*time.Minute))
	s.see(30*time.Minute, readyAt(20*time.Minute))

	optedOut := stale()
	optedOut.Pods[0].Labels[v1alpha1.LabelEnabled] = "false"
	s.see(time.Hour, optedOut)

	s.Expect(incident.Sum(s.history())).To(And(HaveField("Incidents", 2), HaveField("Open", 1), HaveField("WouldHaveActed", 1),
		HaveField("StuckInsteadSeconds", int64(20*60)), HaveField("Vetoes", Equal(map[v1alpha1.VetoReason]int{v1alpha1.VetoPodOptedOut: 1}))))
}

func TestPodsThatComeAndGoDoNotCrowdOutTheFirstFinding(t *testing.T) {
	t.Parallel()
	s := newStory(t, v1alpha1.ModeObserve)
	for i := range 40 {
		s.see(time.Duration(i)*time.Second, With(StatefulSet(40, "a", "b", Pod(fmt.Sprint("zk-", i), "a", CrashingFor(time.Hour))), Parallel))
	}
	open := s.guard.Status.Incident
	s.Expect(open).To(And(HaveField("MoreFindings", true), HaveField("Findings", HaveLen(v1alpha1.MaxIncidentFindings))))
	s.Expect(open.Findings[0].Pod).To(Equal("zk-0"))
	s.Expect(open.Findings).To(ContainElement(And(HaveField("Pod", "zk-39"), HaveField("ClosedAt", BeNil()))))
}

func TestApproverIsTakenOnlyFromThisApproval(t *testing.T) {
	t.Parallel()
	for _, forThisFinding := range []bool{true, false} {
		s := newStory(t, v1alpha1.ModeApprove)
		id, named, user := s.see(0, stale()).Status.Findings[0].ID, "earlier", ""
		if forThisFinding {
			named, user = id, "jo"
		}
		s.guard.Annotations = map[string]string{v1alpha1.AnnotationApprove: id, v1alpha1.AnnotationApprovedBy: named + "=jo"}
		s.guard.ManagedFields = []metav1.ManagedFieldsEntry{
			{Manager: "other", Time: new(Ago(time.Hour)), FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:rollout-guardian.io/approved-by":{}}}}`)},
			{Manager: "kubectl", Time: new(Ago(0)), FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:rollout-guardian.io/approve":{}}}}`)},
		}
		s.Expect(s.see(time.Second, stale()).Status.Remedy.Approval).To(Equal(&v1alpha1.Approval{Manager: "kubectl", At: new(Ago(0)), User: user}))
	}
}

func TestUndoNeverWaitsForALog(t *testing.T) {
	t.Parallel()
	s := newStory(t, v1alpha1.ModeEnforce)
	s.guard.Spec.TargetRef = v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: "app"}
	s.guard.Status.Remedy = &v1alpha1.Remedy{
		Intent: v1alpha1.Intent{
			Type: v1alpha1.FindingHeldResource, Action: v1alpha1.ActionRecreate, TargetUID: "app", Since: Ago(time.Hour), StartedAt: Ago(time.Minute),
			Evidence: v1alpha1.RemedyEvidence{TargetRevision: "b"},
		},
		Step: v1alpha1.StepUndoRescale, Deadline: Ago(-time.Minute), Handover: &v1alpha1.Handover{Fallback: "a", UndoReason: "It crashes."},
	}
	snapshot := Deployment(Pod("app-1", "b", PendingFor(time.Minute, "ContainerCreating")), Pod("app-2", "b", CrashingFor(time.Minute)))
	s.Expect(s.see(0, snapshot).News.Pods).To(HaveExactElements(And(HaveField("Name", "app-2"), HaveField("MayWait", false))))
	s.Expect(s.see(time.Second, snapshot).News.Pods).To(BeEmpty())
}

func TestRemediesOfAnEarlierRelease(t *testing.T) {
	t.Parallel()
	s := newStory(t, v1alpha1.ModeObserve)
	s.guard.Status.History = []v1alpha1.RemedyRecord{{
		Intent:     v1alpha1.Intent{FindingID: "old", Action: v1alpha1.ActionEvict, Since: Ago(3 * time.Hour), StartedAt: Ago(2 * time.Hour)},
		FinishedAt: Ago(2 * time.Hour), Outcome: v1alpha1.OutcomeSucceeded,
	}}
	s.see(0, stale())
	s.Expect(s.history()).To(HaveExactElements(HaveField("Remedies", BeEmpty()), And(HaveField("ID", "old"), HaveField("Ending", BeEmpty()))))
	s.Expect(s.guard.Status.History[0].Recovery).To(BeEmpty(), "nothing shows whether it recovered")
}

func TestFullArchiveIsSmall(t *testing.T) {
	t.Parallel()
	s := newStory(t, v1alpha1.ModeEnforce)
	worst := strings.Repeat("<&>", 3000) // JSON takes six bytes for each.
	snapshot := stale()
	snapshot.Pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated.Message = worst
	pod := s.see(0, snapshot).News.Pods[0]
	output := rollout.PodOutput{Log: worst, PreviousLog: worst + "!", Events: make([]corev1.Event, 100)}
	for i := range output.Events {
		output.Events[i].Message = worst[:1024]
	}
	var archive *v1alpha1.Archive
	for i, record := 0, pod.Record(output); i < 100; i++ {
		ended := s.guard.Status.Incident.DeepCopy()
		ended.ID, ended.EndedAt, ended.Findings[0].Summary = fmt.Sprint(i), new(Ago(0)), worst[:800]
		record.UID, record.Incident = types.UID(ended.ID), ended.ID
		archive = incident.Additions{Incident: ended, Pods: []v1alpha1.PodRecord{record}}.To(archive)
	}
	encoded, err := json.Marshal(archive)
	s.Expect(len(encoded), err).To(BeNumerically("<", 2*v1alpha1.MaxArchiveBytes))
	s.Expect([]string{archive.Incidents[0].ID, archive.Pods[0].Incident}).To(HaveEach("99"))
	s.Expect(archive.DroppedUntil).NotTo(BeNil())
}
