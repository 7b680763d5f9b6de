package diagnose_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func inputOf(snapshot rollout.Snapshot) diagnose.Input {
	return diagnose.Input{
		Snapshot: snapshot, Guard: &v1alpha1.RolloutGuard{}, Policy: policy.Default(snapshot.Workload.Target().Kind), Clock: rollout.NewClock(Now()),
	}
}

func findingsIn(snapshot rollout.Snapshot) []string {
	var found []string
	for _, finding := range diagnose.Diagnose(inputOf(snapshot), diagnose.Detectors()).Findings {
		found = append(found, string(finding.Type)+" "+finding.Pod.Name)
	}
	return found
}

func TestStatefulSetFindings(t *testing.T) {
	t.Parallel()
	crashing := CrashingFor(time.Hour)
	stuck := func() rollout.Snapshot { return StatefulSet(2, "a", "a", Pod("zk-0", "a"), Pod("zk-1", "b", crashing)) }
	for name, tc := range map[string]struct {
		snapshot rollout.Snapshot
		want     []string
	}{
		"after a revert": {stuck(), []string{"StaleRevision zk-1"}},
		"only the lowest, by number": {
			With(StatefulSet(2, "a", "b", Pod("zk-10", "a", crashing), Pod("zk-9", "a", crashing)),
				func(set *appsv1.StatefulSet) { set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 9} }),
			[]string{"StaleRevision zk-9"},
		},
		"all under Parallel": {
			With(StatefulSet(3, "a", "b", Pod("zk-0", "a", crashing), Pod("zk-2", "a", crashing)), Parallel),
			[]string{"StaleRevision zk-0", "StaleRevision zk-2"},
		},
		"a lower pod is missing":     {StatefulSet(2, "a", "a", Pod("zk-1", "b", crashing)), nil},
		"a lower pod is terminating": {StatefulSet(2, "a", "a", Pod("zk-0", "a", Terminating), Pod("zk-1", "b", crashing)), nil},
		"a lower pod is starting":    {StatefulSet(2, "a", "a", Pod("zk-0", "a", NewFor(time.Second)), Pod("zk-1", "b", crashing)), nil},
		"a lower pod is inside minReadySeconds": {
			With(stuck(), func(set *appsv1.StatefulSet) { set.Spec.MinReadySeconds = 24 * 60 * 60 }), nil,
		},
		"a surplus pod":            {With(stuck(), func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) }), nil},
		"an unknown strategy":      {With(stuck(), func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy.Type = "Recreate" }), nil},
		"a workload that is going": {With(stuck(), func(set *appsv1.StatefulSet) { set.DeletionTimestamp = new(Ago(0)) }), nil},
		"no revision yet":          {StatefulSet(1, "", "", Pod("zk-0", "a", crashing)), nil},
		"a pod with no revision":   {StatefulSet(1, "a", "b", Pod("zk-0", "", crashing)), nil},
		"a finished pod":           {StatefulSet(1, "a", "b", Pod("zk-0", "a", Finished)), nil},
		"not for long enough":      {StatefulSet(1, "a", "b", Pod("zk-0", "a", CrashingFor(59*time.Second))), nil},
		"terminating on a lost node": {
			StatefulSet(1, "a", "b", Pod("zk-0", "a", UnreadyFor(time.Hour), Terminating, Unreachable)), []string{"StaleRevision zk-0"},
		},
		"a pod that does not go": {
			StatefulSet(1, "a", "a", Pod("zk-0", "a", func(pod *rollout.Pod) { pod.DeletionTimestamp = new(Ago(time.Minute)) })), []string{"StuckTerminating zk-0"},
		},
		"a slow start":            {StatefulSet(1, "a", "b", Pod("zk-0", "b", NewFor(9*time.Minute))), nil},
		"a start that never ends": {StatefulSet(1, "a", "b", Pod("zk-0", "b", NewFor(10*time.Minute))), []string{"FailingRevision zk-0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			NewWithT(t).Expect(findingsIn(tc.snapshot)).To(Equal(tc.want))
		})
	}
}

func TestLooksAgainWhenAPodWillHaveBeenStuck(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	lookAgain := func(options ...PodOption) time.Time {
		in := inputOf(StatefulSet(1, "a", "b", Pod("zk-0", "a", options...)))
		in.Guard.Status.ShortOfSpec = &v1alpha1.ShortOfSpec{Since: metav1.NewTime(Now().Add(-2 * time.Hour))}
		diagnose.Diagnose(in, diagnose.Detectors())
		return in.Clock.Next()
	}
	g.Expect(lookAgain(CrashingFor(20 * time.Second))).To(Equal(Now().Add(40 * time.Second)))
	g.Expect(lookAgain(CrashingFor(time.Hour))).To(BeZero())
	g.Expect(lookAgain()).To(BeZero())
}

// Each time to look again has the controller read a stalled workload's Events and logs once more.
func TestWaitsForALeaseToExpireOnlyWhileTwoRevisionsHoldLocks(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		locks []rollout.Lock
		want  time.Time
	}{
		"the old revision":       {locks: []rollout.Lock{Lease("leader", "zk-0")}},
		"the old revision twice": {locks: []rollout.Lock{Lease("leader", "zk-0"), Lease("jobs", "zk-0")}},
		"the new revision":       {locks: []rollout.Lock{Lease("leader", "zk-1")}},
		"both":                   {locks: []rollout.Lock{Lease("leader", "zk-0"), Lease("jobs", "zk-1")}, want: Now().Add(15 * time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := inputOf(StatefulSet(2, "a", "b", Pod("zk-0", "a"), Pod("zk-1", "b", CrashingFor(time.Hour))))
			in.Locks, in.Guard.Status.ShortOfSpec = test.locks, &v1alpha1.ShortOfSpec{Since: Ago(2 * time.Hour)}
			diagnose.Diagnose(in, diagnose.Detectors())
			NewWithT(t).Expect(in.Clock.Next()).To(Equal(test.want))
		})
	}
}
