package releases

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Query says whose release to read, and how.
type Query struct {
	Workload metav1.Object
	Policy   policy.Release
	// Held is true while the guard has a hold.
	Held bool
	// Failures are those that the guard remembers.
	Failures []v1alpha1.FailedUpgrade
	// Live is true if the answer may be acted on.
	Live bool
}

// Read returns a workload's release, or nil if it has none. What cannot be read is logged and left
// out, so that it never holds up the workload's other remedies.
func (w *Watch) Read(ctx context.Context, query Query) *rollout.HelmRelease {
	namespace, name := query.Workload.GetNamespace(), cmp.Or(query.Policy.Name, rollout.ReleaseOf(query.Workload))
	s := w.scopeOf(namespace)
	if s == nil || name == "" {
		return nil
	}
	release := &rollout.HelmRelease{Name: name, Known: s.synced()}
	if !release.Known {
		return release
	}
	for _, record := range lookUp(s.records, indexRelease, namespace+"/"+name) {
		release.Records = append(release.Records, *record.record)
	}
	slices.SortFunc(release.Records, func(a, b rollout.ReleaseRecord) int { return cmp.Compare(a.Version, b.Version) })
	release.Upgrades = release.WithRemembered(w.upgrades.of(namespace+"/"+name, 0), query.Failures)

	log := logr.FromContextOrDiscard(ctx).WithValues("release", name)
	var err error
	if reference := release.OwnerReference(query.Workload); wellFormed(reference) {
		release.Owner = &rollout.ReleaseOwner{OwnerReference: *reference}
	}
	if release.Owner != nil && (query.Held || recentlyFailed(release)) {
		if err = w.readOwner(ctx, namespace, release.Owner); err != nil {
			log.Error(err, "Could not read the release's custom resource; check helmReleases.ownerAPIGroups")
		}
		release.Upgrades = release.WithRemembered(w.upgrades.of(namespace+"/"+name, release.Owner.Generation), query.Failures)
	}
	if record, pending := release.Pending(); pending && time.Since(record.CreatedAt) >= query.Policy.PendingAfter {
		if release.Hooks, err = w.runningHooks(ctx, namespace, record); err != nil {
			log.Error(err, "Could not look for the release's hook Jobs; check the guardian's RBAC")
		}
	}
	if release.Secrets, err = w.accountSecrets(ctx, s, namespace, query.Live && query.Policy.PruneSecrets); err != nil {
		log.Error(err, "Could not tell which Secrets are in use, so none is pruned; check the guardian's RBAC")
		release.SecretsUnreadable = true
	}
	return release
}

func recentlyFailed(release *rollout.HelmRelease) bool {
	recent := release.UpgradesSince(time.Now().Add(-time.Hour))
	return slices.ContainsFunc(recent[max(0, len(recent)-2):], func(upgrade rollout.Upgrade) bool { return upgrade.Status == rollout.StatusFailed })
}

// runningHooks names the hook Jobs that began after a record. Nothing else on a hook links it to its release.
func (w *Watch) runningHooks(ctx context.Context, namespace string, record rollout.ReleaseRecord) (hooks []string, err error) {
	const mostNamed = 3
	err = w.each(ctx, batchv1.SchemeGroupVersion.WithResource("jobs"), namespace, func(job *unstructured.Unstructured) {
		active, _, _ := unstructured.NestedInt64(job.Object, "status", "active")
		if job.GetAnnotations()["helm.sh/hook"] != "" && active > 0 && !job.GetCreationTimestamp().Time.Before(record.CreatedAt) && len(hooks) < mostNamed {
			hooks = append(hooks, job.GetName())
		}
	})
	return hooks, err
}
