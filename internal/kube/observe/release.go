package observe

import (
	"context"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// releaseSource has no Resources, because package releases keeps its own watch of Secrets' metadata.
func releaseSource() Source {
	return Source{Input: rollout.InputRelease, Needed: func(q Query) bool { return q.Workload != nil }, Read: Observer.readRelease}
}

func (o Observer) readRelease(ctx context.Context, q Query) (fill, error) {
	if o.installation.ReadRelease == nil {
		return nil, nil
	}
	release := o.installation.ReadRelease(ctx, q.Workload, q.Guard, o.IsLive())
	return func(snapshot *rollout.Snapshot) { snapshot.Release = release }, nil
}
