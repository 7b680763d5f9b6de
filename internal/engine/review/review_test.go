package review_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/review"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
	"github.com/rollout-guardian/rollout-guardian/test/harness/reviewtest"
)

func TestRepairableFindingBeyondTheStatusLimitIsRepaired(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	pods := make([]rollout.Pod, v1alpha1.MaxFindings+1)
	for i := range pods {
		pods[i] = Pod(fmt.Sprint("zk-", i), "a", CrashingFor(time.Hour))
		pods[i].NodeUnreachable = i < v1alpha1.MaxFindings
	}
	in := inputOf(With(StatefulSet(v1alpha1.MaxFindings+1, "a", "b", pods...), Parallel))
	g.Expect(review.Run(in).Effect).To(HaveField("Pod.Name", "zk-20"))

	in.Policy.Mode = v1alpha1.ModeApprove
	g.Expect(review.Run(in).Status.Findings).To(And(HaveLen(v1alpha1.MaxFindings), ContainElement(And(HaveField("Pod", "zk-20"), HaveField("Approvable", true)))))
}

func TestNoDetectorReadsAFieldThatTheCacheDrops(t *testing.T) {
	t.Parallel()
	for _, c := range recorded(t) {
		NewWithT(t).Expect(c.CheckTrimming(t, diagnose.Detectors())).To(Succeed())
	}
}

func TestDetectorThatReadsADroppedFieldIsCaught(t *testing.T) {
	t.Parallel()
	cases := recorded(t)
	c := cases[slices.IndexFunc(cases, func(c reviewtest.Case) bool { return bytes.Contains(c.Objects, []byte(`"kind":"Pod"`)) })]
	for field, read := range map[string]func(diagnose.Input) bool{
		"the template's containers": func(in diagnose.Input) bool { return len(in.Workload.Template().Spec.Containers) > 0 },
		"a pod's scheduler":         func(in diagnose.Input) bool { return in.Pods[0].Spec.SchedulerName != "" },
		// No recorded pod has these.
		"a pod's priority class":          func(in diagnose.Input) bool { return in.Pods[0].Spec.PriorityClassName != "" },
		"a container's working directory": func(in diagnose.Input) bool { return in.Pods[0].Spec.Containers[0].WorkingDir != "" },
	} {
		detector := diagnose.Detector{Detect: func(in diagnose.Input) []diagnose.Finding {
			return []diagnose.Finding{{Summary: strconv.FormatBool(read(in))}}
		}}
		NewWithT(t).Expect(c.CheckTrimming(t, []diagnose.Detector{detector})).NotTo(Succeed(), field)
	}
}

// The plugin reviews dumps, which can lack any kind of object and any part of a guard's status.
func TestIncompleteInputIsReviewedWithoutAPanic(t *testing.T) {
	t.Parallel()
	for _, c := range recorded(t) {
		objects := c.Decode(t)
		for _, kind := range []client.Object{&corev1.Pod{}, &appsv1.ReplicaSet{}, &appsv1.Deployment{}, &coordinationv1.Lease{}, &corev1.ConfigMap{}} {
			others := slices.DeleteFunc(slices.Clone(objects), func(o client.Object) bool { return reflect.TypeOf(o) == reflect.TypeOf(kind) })
			in := c.Read(t, reviewtest.Live(others))
			NewWithT(t).Expect(func() { review.Run(in) }).NotTo(Panic(), "%s without %T", c.Name, kind)
		}
		for _, strip := range []func(*v1alpha1.Remedy){
			func(r *v1alpha1.Remedy) { r.Handover = nil },
			func(r *v1alpha1.Remedy) { r.Handover = &v1alpha1.Handover{} },
			func(r *v1alpha1.Remedy) { r.Evidence, r.Action = v1alpha1.RemedyEvidence{}, "" },
			func(r *v1alpha1.Remedy) { r.Evidence.PodRevision = "" },
		} {
			if in := c.Read(t, reviewtest.Live(objects)); in.Guard.Status.Remedy != nil {
				in.Guard = in.Guard.DeepCopy()
				strip(in.Guard.Status.Remedy)
				NewWithT(t).Expect(func() { review.Run(in) }).NotTo(Panic(), c.Name)
			}
		}
	}
}

func BenchmarkReviewOfAStatefulSetWithEveryPodStale(b *testing.B) {
	for _, size := range []int32{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			pods := make([]rollout.Pod, size)
			for i := range pods {
				pods[i] = Pod(fmt.Sprint("zk-", i), "c", PendingFor(time.Hour, "ErrImagePull"))
			}
			in := inputOf(With(StatefulSet(size, "a", "b", pods...), Parallel))
			for b.Loop() {
				review.Run(in)
			}
		})
	}
}

func TestMomentAfterALongShutdownIsNoStall(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	leaving := Pod("zk-0", "a", Terminating, func(pod *rollout.Pod) { pod.DeletionGracePeriodSeconds = new(int64(3600)) })
	in := proactiveInput(StatefulSet(1, "a", "b", leaving))
	in.Guard.Status = review.Run(in).Status

	in.Snapshot.Pods = nil
	in.Guard.Status = review.Run(in).Status
	g.Expect(in.Guard.Status.Findings).To(BeEmpty())

	in.Now = in.Now.Add(in.Policy.StuckAfter + time.Second)
	g.Expect(review.Run(in).Status.Findings).To(HaveExactElements(HaveField("Type", v1alpha1.FindingNoProgress)))
}

func TestStallOnANodeWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	createdLater := func(pod *rollout.Pod) { pod.CreationTimestamp = Ago(-time.Hour) }
	for name, tc := range map[string]struct {
		pod      rollout.Pod
		minReady int32
		want     string
	}{
		"minReadySeconds do not begin": {Pod("zk-0", "a", ReadyFor(-time.Hour)), 5, "is probably ahead"},
		"a failure has no age":         {Pod("zk-0", "a", CrashingFor(time.Hour), UnreadyFor(-time.Hour)), 0, "keeps crashing"},
		"nothing waits for the time":   {Pod("zk-0", "a", ReadyFor(-time.Hour)), 0, ""},
		"minReadySeconds are long":     {Pod("zk-0", "a", ReadyFor(-10*time.Second)), 3600, ""},
		"the reader's clock is behind": {Pod("zk-0", "a", ReadyFor(-time.Hour), createdLater), 5, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := proactiveInput(With(StatefulSet(1, "a", "a", tc.pod), func(set *appsv1.StatefulSet) { set.Spec.MinReadySeconds = tc.minReady }))
			in.Guard.Status = review.Run(in).Status
			in.Now = in.Now.Add(in.Policy.StuckAfter + time.Second)

			result, g := review.Run(in), NewWithT(t)
			g.Expect(result.Effect).To(BeNil())
			if tc.want == "" {
				g.Expect(result.Status.Findings).To(BeEmpty())
			} else {
				g.Expect(result.Status.Findings).To(HaveExactElements(HaveField("Message", ContainSubstring(tc.want))))
			}
		})
	}
}
