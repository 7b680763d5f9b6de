package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
)

func TestProactiveProfile(t *testing.T) {
	t.Parallel()
	const report, evict = v1alpha1.ActionReport, v1alpha1.ActionEvict
	for name, tc := range map[string]struct {
		config, profile string
		outdated        v1alpha1.Action
		stuckAfter      time.Duration
	}{
		"is off by default":               {"", "", report, time.Minute},
		"is built in":                     {"", "proactive", evict, 30 * time.Second},
		"overrides the defaults":          {"defaults: {stuckAfter: 5m}", "proactive", evict, 30 * time.Second},
		"can be the default":              {"defaults: {profile: proactive}", "", evict, 30 * time.Second},
		"then yields to other defaults":   {"defaults: {profile: proactive, stuckAfter: 5m}", "", evict, 5 * time.Minute},
		"then yields to a guard's choice": {"{defaults: {profile: proactive}, profiles: {own: {}}}", "own", report, time.Minute},
		"yields to the chart's own":       {"profiles: {proactive: {stuckAfter: 1s}}", "proactive", report, time.Second},
	} {
		g, own := NewWithT(t), guard("zk", 0, v1alpha1.Settings{})
		config, err := policy.ParseConfig([]byte(tc.config))
		g.Expect(err).NotTo(HaveOccurred())
		own.Spec.Profile = tc.profile
		g.Expect(config.Resolve(own, nil, policy.OptIn{})).To(And(
			HaveField("Problem", BeNil()), chooses(v1alpha1.SettingOutdatedPod, tc.outdated), HaveField("Policy.StuckAfter", tc.stuckAfter),
			chooses(v1alpha1.SettingLeaderLock, report), chooses(v1alpha1.SettingSplitBrain, report), chooses(v1alpha1.SettingReleaseLoop, report)), name)
	}
}

func TestDefaultProfileMustExist(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(policy.ParseConfig([]byte("defaults: {profile: proactiv}"))).Error().To(MatchError(ContainSubstring(`use one of ["proactive"]`)))
}

func chooses(setting v1alpha1.Setting, action v1alpha1.Action) OmegaMatcher {
	return WithTransform(func(r policy.Resolution) v1alpha1.Action { return r.Policy.Action(setting) }, Equal(action))
}

func TestGuardWithAnUnknownProfileKeepsItsOwnTimes(t *testing.T) {
	t.Parallel()
	own := v1alpha1.Settings{Mode: v1alpha1.ModeEnforce, VerifyTimeout: "30s"}
	guard := &v1alpha1.RolloutGuard{Spec: v1alpha1.RolloutGuardSpec{Profile: "typo", Settings: own}}
	NewWithT(t).Expect(policy.Config{}.Resolve(guard, nil, policy.OptIn{})).To(And(
		HaveField("Problem", Not(BeNil())), HaveField("Policy.Mode", v1alpha1.ModeObserve), HaveField("Policy.VerifyTimeout", 30*time.Second)))
}
