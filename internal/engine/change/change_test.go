package change_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/change"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// reader has run for a day with the key "mode" of the ConfigMap "settings".
func reader(optional bool) rollout.Pod {
	return rollouttest.Pod("app-old", "a", func(pod *rollout.Pod) {
		key := &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}, Key: "mode", Optional: &optional}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "MODE", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: key}}}
	})
}

func settings(writtenAgo time.Duration, data map[string]string) *corev1.ConfigMap {
	fields := metav1.NewFieldsV1(`{"f:data":{"f:mode":{}}}`)
	return &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
		Name: "settings", ManagedFields: []metav1.ManagedFieldsEntry{{Time: new(rollouttest.Ago(writtenAgo)), FieldsV1: fields}},
	}}
}

func snapshotWith(pod rollout.Pod, configMap metav1.Object) rollout.Snapshot {
	snapshot := rollouttest.Deployment(pod)
	snapshot.Deployment().Old[0].Spec.Template.Spec = pod.Spec
	snapshot.Config = map[rollout.Reference]rollout.ConfigObject{{Kind: rollout.KindConfigMap, Name: "settings"}: {Object: configMap}}
	return snapshot
}

func TestStateOfAConfigMap(t *testing.T) {
	t.Parallel()
	const beforeStart, lately = 48 * time.Hour, time.Minute
	good, bad := map[string]string{"mode": "good"}, map[string]string{"mode": "bad"}
	undated := settings(beforeStart, good)
	undated.ManagedFields = nil
	for name, tc := range map[string]struct {
		now                  metav1.Object
		remembered, optional bool
		want                 change.State
	}{
		"not written since the start":      {now: settings(beforeStart, good), want: change.Unchanged},
		"written, with no hash":            {now: settings(lately, good), want: change.Written},
		"without dates, and with no hash":  {now: undated, want: change.Written},
		"relabelled":                       {now: settings(lately, good), remembered: true, want: change.Unchanged},
		"with another key added":           {now: settings(lately, map[string]string{"mode": "good", "other": "x"}), remembered: true, want: change.Unchanged},
		"rewritten":                        {now: settings(lately, bad), remembered: true, want: change.Changed},
		"without the key, and no new date": {now: settings(beforeStart, nil), remembered: true, want: change.Changed},
		"deleted":                          {want: change.Gone},
		"optional, and never seen":         {optional: true, want: change.Unchanged},
		"optional, and deleted":            {optional: true, remembered: true, want: change.Gone},
	} {
		g, pod := NewWithT(t), reader(tc.optional)
		baseline := change.Baseline{Revision: pod, Pods: []rollout.Pod{pod}}
		if tc.remembered {
			healthy := snapshotWith(pod, settings(beforeStart, good))
			baseline.Remembered = change.Remember(&v1alpha1.RolloutGuardStatus{}, healthy, rollouttest.Ago(time.Hour).Time)
			g.Expect(baseline.Remembered.ConfigMaps).To(HaveLen(1), name)
		}
		g.Expect(change.Since(baseline, snapshotWith(pod, tc.now)).Inputs).To(HaveExactElements(HaveField("State", tc.want)), name)
	}
}

func TestWhatWasNotReadIsUnknown(t *testing.T) {
	t.Parallel()
	pod := reader(false)
	inputs := change.Since(change.Baseline{Revision: pod, Pods: []rollout.Pod{pod}}, rollouttest.Deployment(pod)).Inputs
	NewWithT(t).Expect(inputs).To(HaveExactElements(HaveField("State", change.Unread)))
}

func TestContentThatThePodNeverReadIsNotRemembered(t *testing.T) {
	t.Parallel()
	snapshot := snapshotWith(reader(false), settings(time.Minute, map[string]string{"mode": "bad"}))
	NewWithT(t).Expect(change.Remember(&v1alpha1.RolloutGuardStatus{}, snapshot, rollouttest.Now()).ConfigMaps).To(BeEmpty())
}

func TestMovedImageTag(t *testing.T) {
	t.Parallel()
	running := func(name, revision, image, id string) rollout.Pod {
		return rollouttest.Pod(name, revision, func(pod *rollout.Pod) {
			pod.Spec.Containers[0].Image, pod.Status.ContainerStatuses[0].ImageID = image, id
		})
	}
	old := running("app-old", "a", "app:latest", "app@sha256:1")
	for name, tc := range map[string]struct {
		image, id string
		moved     int
	}{
		"other content":         {"app:latest", "app@sha256:2", 1},
		"the same, by a mirror": {"app:latest", "mirror/app@sha256:1", 0},
		"another tag":           {"app:2", "app@sha256:2", 0},
		"not pulled yet":        {"app:latest", "", 0},
	} {
		snapshot := rollouttest.Deployment(old, running("app-new", "b", tc.image, tc.id))
		NewWithT(t).Expect(change.Since(change.Baseline{Revision: old, Pods: []rollout.Pod{old}}, snapshot).Inputs).To(HaveLen(tc.moved), name)
	}
}
