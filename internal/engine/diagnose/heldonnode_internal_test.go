package diagnose

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestListensOn(t *testing.T) {
	t.Parallel()
	for args, listens := range map[string]bool{
		"--port=9100": true, "--web.listen-address=:9100": true, "--bind 0.0.0.0:9100": true, "-metrics-port 9100": true,
		"": false, "--port=91000": false, "--upstream=db:9100": false, "--db-port=9100": false, "--timeout=9100": false,
	} {
		pod := rollouttest.Pod("app-old", "a")
		pod.Spec.Containers[0].Args = strings.Fields(args)
		NewWithT(t).Expect(listensOn(pod, "9100")).To(Equal(listens), args)
	}
}
