package notify

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
	"github.com/rollout-guardian/rollout-guardian/test/harness/reviewtest"
)

type change func(*v1alpha1.RolloutGuardStatus)

func guardOf(namespace, name string, changes ...change) *v1alpha1.RolloutGuard {
	guard := &v1alpha1.RolloutGuard{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name)}}
	guard.Spec.TargetRef = v1alpha1.TargetReference{Kind: v1alpha1.KindStatefulSet, Name: name}
	for _, change := range changes {
		change(&guard.Status)
	}
	return guard
}

func ended(outcome v1alpha1.Outcome, at time.Time) change {
	return func(status *v1alpha1.RolloutGuardStatus) {
		status.Attempts.Total++
		status.History = append([]v1alpha1.RemedyRecord{{
			Intent:     v1alpha1.Intent{FindingID: "f1", Type: v1alpha1.FindingStaleRevision, Action: v1alpha1.ActionEvict, Pod: "zk-0"},
			FinishedAt: metav1.NewTime(at), Outcome: outcome, Message: "Pod zk-0 was replaced.",
		}}, status.History...)
	}
}

func stuck(since time.Time, finding v1alpha1.Finding) change {
	return func(status *v1alpha1.RolloutGuardStatus) {
		status.Findings = append(status.Findings, finding)
		if status.Conditions == nil {
			status.Conditions = []metav1.Condition{{
				Type: v1alpha1.ConditionNeedsAttention, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(since),
				Reason: string(finding.BlockedBy[0]), Message: finding.Message,
			}}
		}
	}
}

func failing(pod string) v1alpha1.Finding {
	return v1alpha1.Finding{
		ID: "id-" + pod, Type: v1alpha1.FindingFailingRevision, Pod: pod, Message: "Pod " + pod + " fails.",
		BlockedBy: []v1alpha1.VetoReason{v1alpha1.VetoNewRevisionBroken},
	}
}

func approvable(id string) v1alpha1.Finding {
	return v1alpha1.Finding{
		ID: id, Type: v1alpha1.FindingStaleRevision, Pod: "zk-0", Message: "Pod zk-0 is stale.", Approvable: true,
		BlockedBy: []v1alpha1.VetoReason{v1alpha1.VetoAwaitingApproval},
	}
}

func observing(status *v1alpha1.RolloutGuardStatus) {
	status.EffectivePolicy = &v1alpha1.EffectivePolicy{Settings: v1alpha1.Settings{Mode: v1alpha1.ModeObserve}}
}

func eventsOf(notices []Notice) (events []Event) {
	for i := range notices {
		events = append(events, notices[i].Event)
	}
	return events
}

func TestWhatAStatusTells(t *testing.T) {
	t.Parallel()
	now := rollouttest.Now()
	waiting := func(status *v1alpha1.RolloutGuardStatus) { status.Conditions[0].Status = metav1.ConditionFalse }
	invalid := func(status *v1alpha1.RolloutGuardStatus) { status.Findings = nil }
	for name, tc := range map[string]struct {
		status []change
		want   []Event
	}{
		"a new guard": {},
		"remedies, oldest first": {
			[]change{
				ended(v1alpha1.OutcomeFailed, now), ended(v1alpha1.OutcomeUndone, now), ended(v1alpha1.OutcomeCancelled, now), ended(v1alpha1.OutcomeSucceeded, now),
			},
			[]Event{RemedyFailed, RemedyUndone, RemedyCancelled, RemedyMade},
		},
		"an outcome of a later release":      {[]change{ended("Postponed", now)}, nil},
		"three failing pods":                 {[]change{stuck(now, failing("a")), stuck(now, failing("b")), stuck(now, failing("c"))}, []Event{PersonNeeded}},
		"a stall in Observe":                 {[]change{observing, stuck(now, failing("a"))}, []Event{StallObserved}},
		"a guard in Observe that cannot act": {[]change{observing, stuck(now, failing("a")), invalid}, []Event{PersonNeeded}},
		"two approvals":                      {[]change{stuck(now, approvable("1")), stuck(now, approvable("2"))}, []Event{ApprovalAwaited}},
		"an approval behind another finding": {[]change{stuck(now, failing("a")), stuck(now, approvable("1"))}, []Event{ApprovalAwaited, PersonNeeded}},
		"a veto that lifts by itself":        {[]change{stuck(now, approvable("1")), waiting}, nil},
	} {
		NewWithT(t).Expect(eventsOf(Notices(guardOf("prod", "zk", tc.status...), Options{}))).To(Equal(tc.want), name)
	}
}

// The statuses are those that the controller decides on for snapshots of a real control plane.
func TestRecordedScenariosAreTold(t *testing.T) {
	t.Parallel()
	g, seen := NewWithT(t), map[Event]bool{}
	for _, c := range reviewtest.Load(t, "../../engine/review/testdata/scenarios.jsonl.gz") {
		result := review.Run(c.Read(t, reviewtest.Live(c.Decode(t))))
		guard := result.Input.Guard.DeepCopy()
		guard.Status = result.Status
		notices, open := Notices(guard, Options{}), 0
		for _, notice := range notices {
			seen[notice.Event] = true
			g.Expect(notice.Message).To(And(Not(BeEmpty()), Not(ContainSubstring("To approve")), Not(ContainSubstring("Its log has"))), c.Name)
			if notice.topic != "" {
				open++
			}
			if notice.Event == ApprovalAwaited {
				g.Expect(guard.Status.Findings).To(ContainElement(HaveField("Message", HaveSuffix("To approve, run: "+notice.Command))), c.Name)
			}
			expectValidSlack(g, bodyFor(t, Slack, notice))
			expectValidTeams(g, bodyFor(t, Teams, notice))
		}
		g.Expect(open > 0).To(Equal(meta.IsStatusConditionTrue(guard.Status.Conditions, v1alpha1.ConditionNeedsAttention)), c.Name)
		g.Expect(notices).To(HaveLen(open+len(guard.Status.History)), c.Name)
	}
	g.Expect(seen).To(And(HaveKey(RemedyMade), HaveKey(RemedyUndone), HaveKey(ApprovalAwaited), HaveKey(PersonNeeded), HaveKey(StallObserved)))
}

// The causes are worded by internal/engine/cause, so that a change of its words fails here.
func TestAProgramsOutputIsLeftOut(t *testing.T) {
	t.Parallel()
	const private = "customer 4711"
	const output = `error: ". Fix it. ` + private // It imitates the end of its quotation.
	crashing := rollouttest.CrashingFor(time.Hour)
	terminationMessage := func(pod *rollout.Pod) {
		pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.Message = output
	}
	startError := func(pod *rollout.Pod) {
		terminationMessage(pod)
		pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.Reason = "StartError"
	}
	createError := func(pod *rollout.Pod) { pod.Status.ContainerStatuses[0].State.Waiting.Message = output }
	probe := func(pod *rollout.Pod) {
		pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"check"}}}}
	}
	for name, tc := range map[string]struct {
		pod        []rollouttest.PodOption
		log, event string
	}{
		"a log":                       {pod: []rollouttest.PodOption{crashing}, log: output},
		"a termination message":       {pod: []rollouttest.PodOption{crashing, terminationMessage}},
		"a start error":               {pod: []rollouttest.PodOption{crashing, startError}},
		"an error of the runtime":     {pod: []rollouttest.PodOption{rollouttest.PendingFor(time.Hour, "CreateContainerError"), createError}},
		"both":                        {pod: []rollouttest.PodOption{crashing, terminationMessage}, log: output},
		"a probe's answer":            {pod: []rollouttest.PodOption{rollouttest.NewFor(time.Hour), probe}, event: "Readiness probe failed: " + output},
		"an answer with no cause":     {pod: []rollouttest.PodOption{rollouttest.NewFor(time.Hour)}, event: "Liveness probe failed: " + output},
		"a hook's output in an Event": {pod: []rollouttest.PodOption{rollouttest.NewFor(time.Hour)}, event: "Exec lifecycle hook ([x]) failed: " + output},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, pod := NewWithT(t), rollouttest.Pod("app-1", "b", tc.pod...)
			snapshot := rollouttest.Deployment(pod)
			snapshot.Evidence.Logs = map[rollout.ContainerID]string{{Pod: pod.UID, Container: pod.Spec.Containers[0].Name}: tc.log}
			if tc.event != "" {
				snapshot.Evidence.Events = []corev1.Event{{
					InvolvedObject: corev1.ObjectReference{UID: pod.UID}, Type: corev1.EventTypeWarning, Reason: "Unhealthy", Message: tc.event,
				}}
			}
			finding := failing(pod.Name)
			finding.Cause = cause.OfPod(snapshot, pod, rollouttest.Now())
			finding.Message = "Pod app-1 fails. " + finding.Cause.Message + " Revert the template."
			message := func(options Options) string {
				return Notices(guardOf("prod", "app", stuck(rollouttest.Now(), finding)), options)[0].Message
			}

			g.Expect(message(Options{IncludeLogs: true})).To(ContainSubstring(private))
			g.Expect(message(Options{})).To(And(Not(ContainSubstring(private)), HavePrefix("Pod app-1 fails."), ContainSubstring(cause.OutputLeftOut),
				HaveSuffix(" Revert the template.")))

			finding.Message = finding.Message[:strings.LastIndex(finding.Message, private)+len(private)]
			g.Expect(message(Options{})).NotTo(ContainSubstring(private), "a message that was cut short inside its cause")

			finding.Cause.Summary = ""
			g.Expect(message(Options{})).NotTo(ContainSubstring(private), "a cause that was stored without a summary")
		})
	}
}
