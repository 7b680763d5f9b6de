// Package observe reads what a review needs, from the cache, the API server or files. It also keeps
// the cache small.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Observer reads from one place.
type Observer struct {
	reader       client.Reader
	installation Installation
	// sources are the Sources that fill an input.
	sources []Source

	// packed and leases are set for a cache.
	packed *Packed
	leases *LeaseWatch

	// cache is set for a live observer that has a cache beside it.
	cache *Observer
	// purpose says how much a live observer may read from the cache.
	purpose rollout.Purpose
}

// Installation has the guardian's own settings that affect a read.
type Installation struct {
	Config policy.Config
	// Namespace is the controller's own, or "".
	Namespace string
	// ReadLog is nil unless the logs of pods may be read.
	ReadLog LogReader
	// TriesSecrets is true for the plugin, which lists the metadata of Secrets wherever its user may.
	TriesSecrets bool
	// Repairs is true for the plugin's repair, which has no cache and must still see the other pods of the namespace.
	Repairs bool
	// ReadRelease is nil unless Helm releases are watched. live asks for an answer that is fresh enough to act on.
	ReadRelease func(ctx context.Context, workload rollout.Workload, guard *v1alpha1.RolloutGuard, live bool) *rollout.HelmRelease
}

// Cached reads from a cache that AddIndexes has prepared. It is cheap, and may be out of date.
// Without a LeaseWatch, Leases come from that cache too.
func Cached(cache client.Reader, packed *Packed, leases *LeaseWatch, installation Installation) Observer {
	return Observer{reader: cache, packed: packed, leases: leases, installation: installation, sources: inputSources()}
}

// Live reads whole objects, from the API server or from files.
func Live(server client.Reader) Observer { return Observer{reader: server, sources: inputSources()} }

func inputSources() []Source {
	return slices.DeleteFunc(Sources(), func(source Source) bool { return source.Input == 0 })
}

// WithLogs returns an observer that can also read the logs of pods.
func (o Observer) WithLogs(read LogReader) Observer {
	o.installation.ReadLog = read
	return o
}

// AsUser returns an observer that also reads the logs of pods and the metadata of Secrets, where its user may.
func (o Observer) AsUser(read LogReader) Observer {
	o.installation.ReadLog, o.installation.TriesSecrets = read, true
	return o
}

// ForRepair returns an observer that also reads what a scan leaves out for speed.
func (o Observer) ForRepair() Observer {
	o.installation.Repairs = true
	return o
}

// LiveFrom returns an observer of the same installation that reads from the API server.
func (o Observer) LiveFrom(server client.Reader) Observer {
	return Observer{reader: server, installation: o.installation, cache: &o, sources: o.sources}
}

// For returns an observer from LiveFrom that reads no more from the API server than a purpose needs.
func (o Observer) For(purpose rollout.Purpose) Observer {
	if o.purpose = purpose; purpose == rollout.ForExplaining {
		o.reader = fromWatchCache{o.reader}
	}
	return o
}

// fromWatchCache lets the API server answer lists from its own cache. A consistent list first waits for a progress
// notification from etcd, which the server requests only ten times a second, so each list delays the next.
type fromWatchCache struct{ client.Reader }

func (r fromWatchCache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.Reader.List(ctx, list, append(options, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})...)
}

// IsLive reports whether the observer reads from the API server.
func (o Observer) IsLive() bool { return o.packed == nil }

// orCache returns the cached observer if the purpose is ForPodRemoval, and otherwise the observer itself.
func (o Observer) orCache() Observer { return o.orCacheFor(rollout.ForPodRemoval) }

func (o Observer) orCacheFor(purpose rollout.Purpose) Observer {
	if o.purpose == purpose {
		return *o.cache
	}
	return o
}

// Read reads everything that a review of a guard needs, plus the inputs in also. The result has the
// guard's latest version, which may be newer than known.
func (o Observer) Read(ctx context.Context, known *v1alpha1.RolloutGuard, also rollout.Wanted) (rollout.Observation, error) {
	for {
		seen, err := o.readOnce(ctx, known, also)
		// What is read depends on the guard, so read again if the guard has changed.
		if err != nil || seen.Guard.ResourceVersion == known.ResourceVersion {
			return seen, err
		}
		known = seen.Guard
	}
}

func (o Observer) readOnce(ctx context.Context, known *v1alpha1.RolloutGuard, also rollout.Wanted) (seen rollout.Observation, err error) {
	policies := o.orCacheFor(rollout.ForExplaining)
	if err := o.runAll(
		func() (err error) { seen.Snapshot, err = o.Snapshot(ctx, known, also); return err },
		func() (err error) {
			seen.Peers, err = policies.Guards(ctx, known.Namespace, known.Spec.TargetRef)
			return err
		},
		func() (err error) { seen.Namespace, err = policies.Namespace(ctx, known.Namespace); return err },
		func() (err error) {
			seen.ControllerNamespace, err = policies.Namespace(ctx, o.installation.Namespace)
			return err
		},
	); err != nil {
		return seen, err
	}
	i := slices.IndexFunc(seen.Peers, func(guard *v1alpha1.RolloutGuard) bool { return guard.Name == known.Name })
	if i < 0 {
		return seen, apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("rolloutguards").GroupResource(), known.Name)
	}
	seen.Guard = seen.Peers[i]
	seen.Peers = slices.Delete(seen.Peers, i, i+1)
	if seen.Read.Has(rollout.InputNodes) { // Otherwise no pod can be removed.
		seen.FailedGuards, err = cmp.Or(o.cache, &o).failedGuards(ctx, known.Namespace)
	}
	return seen, err
}

// Snapshot reads a guard's workload, each input that could matter to the workload, and the inputs in also.
func (o Observer) Snapshot(ctx context.Context, guard *v1alpha1.RolloutGuard, also rollout.Wanted) (rollout.Snapshot, error) {
	snapshot, err := o.Workload(ctx, guard)
	if err != nil {
		return snapshot, err
	}
	query := Query{Guard: guard, Snapshot: snapshot}
	o.orCache().followLeases(query)
	for _, source := range o.sources {
		if source.Needed(query) {
			also.Inputs |= source.Input
		}
	}
	return o.Add(ctx, guard, snapshot, also)
}

// Add reads some inputs into a snapshot.
func (o Observer) Add(ctx context.Context, guard *v1alpha1.RolloutGuard, snapshot rollout.Snapshot, wanted rollout.Wanted) (rollout.Snapshot, error) {
	if snapshot.Workload == nil {
		wanted.Inputs &= rollout.InputFencing
	}
	query := Query{Guard: guard, Snapshot: snapshot, Focus: wanted.Pods}
	sources := slices.DeleteFunc(slices.Clone(o.sources), func(source Source) bool {
		return !wanted.Inputs.Has(source.Input) || source.LiveOnly && !o.IsLive()
	})
	fills, reads := make([]fill, len(sources)), make([]func() error, len(sources))
	for i, source := range sources {
		reads[i] = func() (err error) { fills[i], err = source.Read(o, ctx, query); return err }
	}
	if err := o.runAll(reads...); err != nil {
		return rollout.Snapshot{}, fmt.Errorf("reading the surroundings of %s: %w", guard.Spec.TargetRef, err)
	}
	for i, source := range sources {
		if fills[i] != nil {
			fills[i](&snapshot)
			snapshot.Read |= source.Input
		}
	}
	return snapshot, nil
}

// runAll runs reads, concurrently if they are live, because a person may be waiting for the remedy that follows.
func (o Observer) runAll(reads ...func() error) error {
	var group errgroup.Group
	for _, read := range reads {
		if o.IsLive() {
			group.Go(read)
		} else if err := read(); err != nil {
			return err
		}
	}
	return group.Wait()
}

// Query is a guard with its workload and pods, from which a Source works out what to read.
type Query struct {
	rollout.Snapshot

	Guard *v1alpha1.RolloutGuard
	// Focus are the pods about which evidence is wanted.
	Focus []types.UID
}

// inTrouble reports whether a pod is missing, surplus or not Ready, or a rollout or remedy is under way.
func (q Query) inTrouble() bool {
	return q.locksMatter() || q.Workload != nil && len(q.Pods) != q.Workload.Replicas() ||
		slices.ContainsFunc(q.Pods, func(pod rollout.Pod) bool { return !pod.Ready() || pod.Terminating() })
}

// InTrouble reports whether a guard's workload has a missing, surplus or unready pod, has a rollout or remedy under way, or cannot be read.
func (o Observer) InTrouble(ctx context.Context, guard *v1alpha1.RolloutGuard) bool {
	snapshot, err := o.Workload(ctx, guard)
	return err != nil || Query{Guard: guard, Snapshot: snapshot}.inTrouble()
}
