package review_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/effects"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// careless asks for every pod to be deleted, and checks nothing.
func careless(remedy diagnose.Remedy) []diagnose.Detector {
	return []diagnose.Detector{{Type: "Careless", Detect: func(in diagnose.Input) (findings []diagnose.Finding) {
		for _, pod := range in.Pods {
			findings = append(findings, diagnose.Finding{Pod: pod, Summary: "It must go.", Remedy: remedy})
		}
		return findings
	}}}
}

func inputOf(snapshot rollout.Snapshot) review.Input {
	guard := &v1alpha1.RolloutGuard{Spec: v1alpha1.RolloutGuardSpec{TargetRef: snapshot.Workload.Target()}}
	return review.NewInput(rollout.Observation{Guard: guard, Snapshot: snapshot}, policy.Config{}, Now())
}

// carelessInput has one crashing pod, which nothing keeps from being deleted.
func carelessInput() review.Input {
	in := inputOf(StatefulSet(2, "a", "b", Pod("zk-0", "a", CrashingFor(time.Hour))))
	in.Detectors = careless(diagnose.Remedy{Kind: diagnose.RemovePod, Action: v1alpha1.ActionDelete})
	return in
}

func TestGateStopsACarelessDetector(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(review.Run(carelessInput()).Effect).To(BeAssignableToTypeOf(effects.DeletePod{}), "with nothing in its way")

	pod := func(change PodOption) func(*review.Input) {
		return func(in *review.Input) { change(&in.Snapshot.Pods[0]) }
	}
	for veto, cause := range map[v1alpha1.VetoReason]func(*review.Input){
		"ObserveMode":       func(in *review.Input) { in.Policy.Mode = v1alpha1.ModeObserve },
		"AwaitingApproval":  func(in *review.Input) { in.Policy.Mode = v1alpha1.ModeApprove },
		"Suspended":         func(in *review.Input) { in.Policy.Suspend = true },
		"Stopped":           func(in *review.Input) { in.Stop = &gate.Stop{} },
		"NamespaceExcluded": func(in *review.Input) { in.Policy.Excluded = true },
		"RateLimited":       func(in *review.Input) { in.RateLimitedUntil = Now().Add(time.Second) },
		"AttemptsExhausted": func(in *review.Input) { in.Policy.MaxAttempts = 0 },
		"OutsideWindow": func(in *review.Input) {
			in.Guard.Spec.AllowedWindows = []v1alpha1.Window{{Schedule: "0 3 * * *", Duration: "1h"}}
			in.Resolution = policy.Config{}.Resolve(in.Guard, nil, policy.OptIn{})
		},
		"NodeUnreachable":  pod(Unreachable),
		"PodOptedOut":      pod(func(pod *rollout.Pod) { pod.Labels[v1alpha1.LabelEnabled] = "false" }),
		"WouldDeleteClaim": pod(func(pod *rollout.Pod) { pod.OwnedClaims = []string{"data"} }),
		"StillServing": pod(func(pod *rollout.Pod) {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "db"})
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: "db", Ready: true, State: RunningFor(time.Hour)})
		}),
		"LocalData": pod(func(pod *rollout.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		}),
		"UntriedRevision": func(in *review.Input) {
			in.Snapshot.Pods = append(in.Snapshot.Pods, Pod("zk-1", "c", CrashingFor(time.Hour), Unreachable))
		},
		"NoWayBack": func(in *review.Input) {
			in.Snapshot = Deployment(Pod("app-old", "a"))
			in.Snapshot.Prerequisites.NamespaceLabels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
			in.Detectors = careless(diagnose.Remedy{Kind: diagnose.HandOver, Action: v1alpha1.ActionRecreate})
		},
	} {
		g, in := NewWithT(t), carelessInput()
		cause(&in)
		result := review.Run(in)
		g.Expect(result.Status.Findings[0].BlockedBy).To(ConsistOf(veto))
		g.Expect(result.Effect).To(BeNil(), string(veto))
		g.Expect(result.Status.Remedy).To(BeNil(), string(veto))
	}
}

func TestCarelessDetectorGetsNoPodThatWorks(t *testing.T) {
	t.Parallel()
	for _, snapshot := range []rollout.Snapshot{StatefulSet(1, "b", "b", Pod("zk-0", "b")), Deployment(Pod("app-new", "b"))} {
		in := carelessInput()
		in.Snapshot = snapshot
		NewWithT(t).Expect(review.Run(in)).To(And(HaveField("Effect", BeNil()),
			HaveField("Status.Findings", HaveExactElements(HaveField("BlockedBy", ConsistOf(v1alpha1.VetoStillServing))))))
	}
}

func TestRemedyThatIsNotKnownIsOnlyReported(t *testing.T) {
	t.Parallel()
	for _, remedy := range []diagnose.Remedy{
		{},
		{Action: v1alpha1.ActionDelete},
		{Kind: 99, Action: v1alpha1.ActionDelete},
		{Kind: diagnose.RemovePod},
		{Kind: diagnose.RemovePod, Action: v1alpha1.ActionRecreate},
		{Kind: diagnose.HandOver, Action: v1alpha1.ActionDelete},
		{Kind: diagnose.ResumeHandOver, Action: v1alpha1.ActionRecreate},
		{Kind: diagnose.PruneSecrets, Action: v1alpha1.ActionPrune},
	} {
		in := carelessInput()
		in.Detectors = careless(remedy)
		NewWithT(t).Expect(review.Run(in)).To(And(HaveField("Effect", BeNil()), HaveField("Status.Remedy", BeNil()),
			HaveField("Status.Findings", HaveExactElements(HaveField("BlockedBy", ConsistOf(v1alpha1.VetoReportOnly))))), "%+v", remedy)
	}
}

func TestFindingCannotSmuggleAPodPastTheGate(t *testing.T) {
	t.Parallel()
	lock, serving := new(Lease("lock", "zk-0")), Pod("app-new", "b")
	for name, tc := range map[string]struct {
		snapshot rollout.Snapshot
		waiter   string
		remedy   diagnose.Remedy
	}{
		"a waiter that serves": {
			Deployment(Pod("app-old", "a", CrashingFor(time.Hour)), serving), serving.Name, diagnose.Remedy{Kind: diagnose.HandOver, Action: "Recreate"},
		},
		"a holder that is up to date": {StatefulSet(1, "b", "b", Pod("zk-0", "b")), "", diagnose.Remedy{Kind: diagnose.HandOver, Action: "Delete"}},
		"a holder that has not ended": {carelessInput().Snapshot, "", diagnose.Remedy{Kind: diagnose.RemovePod, Action: "Evict"}},
	} {
		in := inputOf(tc.snapshot)
		in.Detectors = []diagnose.Detector{{Detect: func(in diagnose.Input) []diagnose.Finding {
			return []diagnose.Finding{{Pod: in.Pods[0], Waiter: tc.waiter, Lock: lock, Remedy: tc.remedy}}
		}}}
		NewWithT(t).Expect(review.Run(in).Effect).To(Or(BeNil(), Not(BeAssignableToTypeOf(effects.DeletePod{}))), name)
	}
}

// Claims that were not read look like none, and one of them may belong to the pod.
func TestNoPodGoesWhileAnInputOfTheGateWasNotRead(t *testing.T) {
	t.Parallel()
	for _, input := range []rollout.Inputs{rollout.InputClaims, rollout.InputNodes, rollout.InputBudgets} {
		g, in := NewWithT(t), carelessInput()
		in.Snapshot.Read &^= input
		result := review.Run(in)
		g.Expect(result.Effect).To(BeNil())
		g.Expect(result.Decision.MissingInputs).To(Equal(input))
		g.Expect(result.NeedsLiveRead()).To(BeTrue())
	}
}
