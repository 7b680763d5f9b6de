package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
)

func windowed(windows ...v1alpha1.Window) policy.Resolution {
	return policy.Config{}.Resolve(guard("zk", 0, v1alpha1.Settings{AllowedWindows: windows}), nil, policy.OptIn{})
}

func TestWhenAWindowIsOpen(t *testing.T) {
	t.Parallel()
	nights := v1alpha1.Window{Schedule: "0 22 * * MON-FRI", Duration: "4h", TimeZone: "Europe/Berlin"}
	for _, tc := range []struct {
		window     v1alpha1.Window
		now, until string
		open       bool
	}{
		{nights, "2026-01-09T20:59:59Z", "2026-01-09T21:00:00Z", false},
		{nights, "2026-01-09T21:00:00Z", "2026-01-10T01:00:00Z", true},
		{nights, "2026-01-10T00:59:59Z", "2026-01-10T01:00:00Z", true},
		{nights, "2026-01-10T01:00:00Z", "2026-01-12T21:00:00Z", false},
		{nights, "2026-03-28T12:00:00Z", "2026-03-30T20:00:00Z", false}, // Summer time begins in between.
		{v1alpha1.Window{Schedule: "0 0 20 * SUN", Duration: "1h"}, "2026-01-09T12:00:00Z", "2026-01-11T00:00:00Z", false},
		{v1alpha1.Window{Schedule: "@hourly", Duration: "10m"}, "2026-01-09T12:05:00Z", "2026-01-09T12:10:00Z", true},
		{v1alpha1.Window{Schedule: "@daily", Duration: "1h", TimeZone: "Asia/Tokyo"}, "2026-01-09T12:00:00Z", "2026-01-09T15:00:00Z", false},
		{v1alpha1.Window{Schedule: "@weekly", Duration: "1h"}, "2026-01-09T12:00:00Z", "2026-01-11T00:00:00Z", false},
		{v1alpha1.Window{Schedule: "@monthly", Duration: "1h"}, "2026-01-09T12:00:00Z", "2026-02-01T00:00:00Z", false},
	} {
		now, _ := time.Parse(time.RFC3339, tc.now)
		open, until := windowed(tc.window).Policy.Windows.Open(now)
		NewWithT(t).Expect([]any{open, until.UTC().Format(time.RFC3339)}).To(HaveExactElements(tc.open, tc.until), tc.now)
	}
}

func TestWindowThatCannotBeReadAllowsNothing(t *testing.T) {
	t.Parallel()
	for complaint, window := range map[string]v1alpha1.Window{
		"five fields":                 {Schedule: "61 * * * *", Duration: "1h"},
		"no such day":                 {Schedule: "0 0 30 2 *", Duration: "1h"},
		"time zone in":                {Schedule: "TZ=UTC 0 0 * * *", Duration: "1h"},
		"of that name":                {Schedule: "@manual", Duration: "1h"},
		"@every names no time of day": {Schedule: "@every 1h", Duration: "1h"},
		"never be open":               {Schedule: "* * * * *", Duration: "0s"},
		`"../../etc"`:                 {Schedule: "* * * * *", Duration: "1h", TimeZone: "../../etc"},
	} {
		NewWithT(t).Expect(windowed(window)).To(And(HaveField("Problem.Message", ContainSubstring(complaint)), HaveField("Policy.Mode", v1alpha1.ModeObserve)))
	}
}

func TestEmptyListOverridesInheritedWindows(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	config, err := policy.ParseConfig([]byte(`defaults: {allowedWindows: [{schedule: "0 0 * * *", duration: 1h}]}`))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config.Resolve(guard("zk", 0, v1alpha1.Settings{}), nil, policy.OptIn{}).Policy.Windows).To(HaveLen(1))
	g.Expect(config.Resolve(guard("zk", 0, v1alpha1.Settings{AllowedWindows: []v1alpha1.Window{}}), nil, policy.OptIn{}).Policy.Windows).To(BeEmpty())
}

func TestSystemNamespacesAreExcludedUnlessTheListIsEmptied(t *testing.T) {
	t.Parallel()
	for namespace, excluded := range map[string]bool{"kube-system": true, "openshift-etcd": true, "openshift": false, "my-kube-system": false} {
		inNamespace := guard("zk", 0, v1alpha1.Settings{})
		inNamespace.Namespace = namespace
		NewWithT(t).Expect(policy.Config{}.Resolve(inNamespace, nil, policy.OptIn{}).Policy.Excluded).To(Equal(excluded), namespace)
		none := policy.Config{Limits: policy.Limits{ExcludeNamespaces: []string{}}}
		NewWithT(t).Expect(none.Resolve(inNamespace, nil, policy.OptIn{}).Policy.Excluded).To(BeFalse())
	}
}
