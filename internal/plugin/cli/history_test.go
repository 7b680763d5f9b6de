package cli

import (
	"bytes"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWorkloadsTextStaysTextInMarkdown(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	for text, want := range map[string]string{
		`Pod zk-0 says "no": 50% (of 3), in ns/zk.`: `Pod zk-0 says "no": 50% (of 3), in ns/zk.`,
		"ask @oncall about #12":                     "ask `@oncall` about `#12`",
		"[a](https://b.invalid) www.c.invalid":      "`[a](https://b.invalid)` `www.c.invalid`",
		"<img src=x> *a* _b_ :tada: &lt;":           "`<img` `src=x>` `*a*` `_b_` `:tada:` `&lt;`",
		"At 12:00:00, run `kubectl get pod`.":       "At 12:00:00, run `kubectl get pod`.",
		"`a`@b":                                     "`` `a`@b ``",
		"a``b `c":                                   "``` a``b ``` `` `c ``",
		"one\n# two\x1b[2J":                         "one `#` two `[2J`",
	} {
		g.Expect(inert(text)).To(Equal(want))
	}
	var out bytes.Buffer
	markdownPage{newPrinter(&out)}.verbatim("a\n````\n# b\x1b")
	g.Expect(strings.Split(out.String(), "\n")).To(HaveExactElements("", "`````text", "a", "````", "# b ", "`````", ""))
}

func TestSince(t *testing.T) {
	t.Parallel()
	g, now := NewWithT(t), time.Date(2026, time.March, 8, 12, 0, 0, 0, time.UTC)
	for text, ago := range map[string]time.Duration{
		"90m": 90 * time.Minute, "7d": 7 * 24 * time.Hour, "2026-03-08": 12 * time.Hour, "2026-03-08T12:00:00+01:00": time.Hour,
	} {
		g.Expect(parseSince(text, now)).To(BeTemporally("==", now.Add(-ago)), text)
	}
	for _, text := range []string{"-1h", "-1d", "7", "yesterday", "9999999999d"} {
		g.Expect(parseSince(text, now)).Error().To(MatchError(ContainSubstring("as in 12h")), text)
	}
}

func TestLeaseShowsWhetherTheControllerRuns(t *testing.T) {
	t.Parallel()
	g, now := NewWithT(t), time.Now()
	lease := func(holder string, seconds int32, ago time.Duration) coordinationv1.LeaseSpec {
		return coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: &seconds, RenewTime: &metav1.MicroTime{Time: now.Add(-ago)}}
	}
	g.Expect(silenceOf(lease("a", 15, 10*time.Second), now)).To(BeEmpty())
	g.Expect(silenceOf(lease("a", 15, 20*time.Second), now)).To(ContainSubstring("20s ago"))
	g.Expect(silenceOf(lease("a", 120, 40*time.Second), now)).To(ContainSubstring("40s ago"))
	g.Expect(silenceOf(lease("", 1, 0), now)).To(ContainSubstring("no replica has taken over"))
}
