package rollout_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func FuzzHolderIdentity(f *testing.F) {
	for _, identity := range []string{"app-1_x", "app-10_x", "app-1-0b1f5c1e-8a52-4c0c-9d0e-3f4a5b6c7d8e", "_", "app-1\n_\x00", "app-1_\n"} {
		f.Add(identity)
	}
	f.Fuzz(func(t *testing.T, identity string) {
		g := NewWithT(t)
		one, ten := Pod("app-1", "a").AnswersTo(identity), Pod("app-10", "a").AnswersTo(identity)
		g.Expect(one && ten).To(BeFalse(), "an identity names at most one of two ordinary pods")
		g.Expect(!one || strings.HasPrefix(identity, "app-1")).To(BeTrue())
	})
}

func FuzzLeaderAnnotation(f *testing.F) {
	for _, text := range []string{
		`{"holderIdentity":"app-1_x","leaseDurationSeconds":15,"renewTime":"2026-03-01T12:00:00Z"}`,
		`{"holderIdentity":"a","leaseDurationSeconds":-2147483648}`, `{"holderIdentity":1}`, strings.Repeat("[", 20000), "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		lock, held := rollout.ConfigMapLock(&metav1.ObjectMeta{Annotations: map[string]string{rollout.AnnotationLeader: text}}, false)
		if held {
			NewWithT(t).Expect(len(lock.Identity)).To(And(BeNumerically(">", 0), BeNumerically("<=", 512)))
			NewWithT(t).Expect(lock.ForLife()).To(BeFalse(), "text alone must never make the strongest evidence")
		}
	})
}
