package cause_test

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

// expectSound checks what holds for every cause, whatever text it was made from.
func expectSound(g Gomega, found *v1alpha1.Cause) {
	g.Expect(found).NotTo(BeNil())
	g.Expect([]string{string(found.Reason), found.Message, found.Next}).NotTo(ContainElement(BeEmpty()))
	g.Expect(len(found.Message)).To(BeNumerically("<", 2*v1alpha1.MaxMessageLength))
}

func FuzzSchedulerMessage(f *testing.F) {
	for _, reasons := range []string{
		"3 Insufficient cpu, 9 node(s) had untolerated taint {dedicated: db}", `persistentvolumeclaim "data" not found`,
		"99999999999999999999 Too many pods", "1 node(s) didn't match pod topology spread constraints (missing required label), ", "",
	} {
		f.Add(reasons)
	}
	f.Fuzz(func(t *testing.T, reasons string) {
		g, found := NewWithT(t), explain(app(turnedDown(reasons)))
		expectSound(g, found)
		g.Expect(found.Message).NotTo(ContainSubstring("`"), "backticks mark commands, which a cluster's text must not bring")
	})
}

func FuzzLog(f *testing.F) {
	for _, log := range []string{
		"E0301 12:00:00.000000 1 main.go:1] dial postgres://jo:pw@db\n", "Traceback (most recent call last):\n  File \"a\"\n    b\nKeyError",
		"\x1b[31mpanic\x1b[0m\n\ngoroutine 1 [running]:\n", "-----BEGIN KEY-----\n\xff",
	} {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		const limit, secret = 200, "pa55-w0rd"
		g := NewWithT(t)
		if !strings.Contains(log, "pa55") {
			log += "\n \n. \npassword=" + secret
			g.Expect(cause.Tail(log, limit)).NotTo(ContainSubstring(secret))
		}
		expectSound(g, explain(app(CrashingFor(time.Hour)), logged("app", log)))
		tail := cause.Tail(log, limit)
		g.Expect(len(tail) <= limit && utf8.ValidString(tail)).To(BeTrue())
		g.Expect(strings.ContainsFunc(tail, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' })).To(BeFalse())
	})
}
