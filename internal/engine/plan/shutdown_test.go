package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func preStop(command string) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", command}}}}
}

func TestWaiterThatCanWriteToStoredDataAsItStops(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		hook     *corev1.Lifecycle
		restarts int32
		readOnly bool
		want     string
	}{
		"a hook":                            {preStop("save-state"), 1, false, "LocalData"},
		"a hook that only sleeps":           {preStop("sleep 5"), 1, false, "acts"},
		"a program on its first run":        {nil, 0, false, "LocalData"},
		"a program that has stopped before": {nil, 1, false, "acts"},
		"a program that only reads":         {nil, 0, true, "acts"},
	} {
		w := lockedOut()
		waiter := &w.Snapshot.Pods[1]
		withItsClaim(waiter)
		waiter.Spec.Containers[0].Lifecycle, waiter.Spec.Containers[0].VolumeMounts[0].ReadOnly = tc.hook, tc.readOnly
		waiter.Status.ContainerStatuses[0].RestartCount = tc.restarts

		NewWithT(t).Expect(w.outcome()).To(Equal(tc.want), name)
	}
}

func TestHolderWhosePreStopHookTheOwnerHasWithdrawn(t *testing.T) {
	t.Parallel()
	for name, world := range map[string]func() *world{"Deployment": lockedOut, "StatefulSet": lockedOutMember} {
		for hook, want := range map[string]string{"rm /data/db": "LocalData", "sleep 5": "acts"} {
			w := world()
			withItsClaim(&w.Snapshot.Pods[0])
			w.Snapshot.Pods[0].Spec.Containers[0].Lifecycle = preStop(hook)

			NewWithT(t).Expect(w.outcome()).To(Equal(want), "%s: %s", name, hook)
		}
	}
}
