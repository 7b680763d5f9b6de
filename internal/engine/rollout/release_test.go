package rollout_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	. "github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestRememberedFailuresCountUnlessTheReleaseMayHaveGotBetter(t *testing.T) {
	t.Parallel()
	deployed := func(version int, ago time.Duration) []rollout.ReleaseRecord {
		return []rollout.ReleaseRecord{{Version: version, Status: rollout.StatusDeployed, CreatedAt: Ago(ago).Time}}
	}
	for name, tc := range map[string]struct {
		release rollout.HelmRelease
		byOwner bool
		seen    []rollout.Upgrade
		want    int
	}{
		"nothing since":           {rollout.HelmRelease{Name: "store", Records: deployed(1, time.Hour)}, true, nil, 1},
		"the operator's rollback": {rollout.HelmRelease{Name: "store", Records: deployed(3, 0)}, true, nil, 1},
		"the watch has seen it too": {
			rollout.HelmRelease{Name: "store", Records: deployed(3, 0)}, true, []rollout.Upgrade{{ReleaseRecord: rollout.ReleaseRecord{UID: "a"}}}, 1,
		},
		"a person's later upgrade": {rollout.HelmRelease{Name: "store", Records: deployed(3, 0)}, false, nil, 0},
		"a new install":            {rollout.HelmRelease{Name: "store", Records: deployed(1, 0)}, true, nil, 0},
		"uninstalled":              {rollout.HelmRelease{Name: "store"}, true, nil, 0},
		"another release":          {rollout.HelmRelease{Name: "shop", Records: deployed(1, time.Hour)}, true, nil, 0},
	} {
		failure := v1alpha1.FailedUpgrade{Release: "store", Version: 2, UID: "a", At: Ago(time.Minute), ByOwner: tc.byOwner}
		NewWithT(t).Expect(tc.release.WithRemembered(tc.seen, []v1alpha1.FailedUpgrade{failure})).To(HaveLen(tc.want), name)
	}
}
