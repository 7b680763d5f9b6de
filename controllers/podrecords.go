package controllers

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/incident"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// logWait is how long a repair waits for a pod's logs. With the live read that follows, that is under a second.
const logWait = 700 * time.Millisecond

// podRecords reads the logs and Events of pods that are being removed. It does that in the background,
// and holds each result until it has been stored.
type podRecords struct {
	mu      sync.Mutex
	byGuard map[types.NamespacedName][]*podRead
}

// podRead does not keep its pod, which refers to all that was read about the workload.
type podRead struct {
	uid types.UID
	// logsRead is closed once logs is set, and allRead once record is.
	logsRead, allRead chan struct{}
	logs              rollout.PodOutput
	record            v1alpha1.PodRecord
}

// start begins to read some pods' logs. Their Events outlive them, so those are read once acted is closed.
// It reports whether it has waited for logs, during which the cluster may have changed.
func (p *podRecords) start(ctx context.Context, from observe.Observer, guard types.NamespacedName, pods []incident.Pod, acted <-chan struct{}) (waited bool) {
	for _, pod := range pods {
		if p.find(guard, pod) != nil {
			continue
		}
		read := &podRead{uid: pod.UID, logsRead: make(chan struct{}), allRead: make(chan struct{})}
		p.edit(guard, func(reads []*podRead) []*podRead { return append(reads, read) })
		go read.run(context.WithoutCancel(ctx), from, pod, acted) // Each of its requests has a timeout.
		if pod.MayWait && from.HasLogs(pod.Pod, pod.Container()) {
			waited = true
			select {
			case <-read.logsRead:
			case <-time.After(logWait):
			}
		}
	}
	return waited
}

func (r *podRead) run(ctx context.Context, from observe.Observer, pod incident.Pod, acted <-chan struct{}) {
	r.logs = from.PodLogs(ctx, pod.Pod, pod.Container())
	close(r.logsRead)
	<-acted
	r.record = pod.Record(from.WithEvents(ctx, pod.Pod, r.logs))
	close(r.allRead)
}

// additions returns the records of some pods as far as they have been read, and all that are complete.
func (p *podRecords) additions(from observe.Observer, guard types.NamespacedName, pods []incident.Pod) (additions incident.Additions) {
	for _, pod := range pods {
		var output rollout.PodOutput
		if read := p.find(guard, pod); read != nil && closed(read.logsRead) {
			output = read.logs
		} else if from.HasLogs(pod.Pod, pod.Container()) {
			output.Unread = []string{observe.UnreadLogs}
		}
		output.Unread = append(slices.Clone(output.Unread), observe.UnreadEvents)
		additions.Pods = append(additions.Pods, pod.Record(output))
	}
	for _, read := range p.of(guard) {
		if closed(read.allRead) {
			additions.Completed = append(additions.Completed, read.record)
		}
	}
	return additions
}

// stored drops the reads whose records have been stored.
func (p *podRecords) stored(guard types.NamespacedName, completed []v1alpha1.PodRecord) {
	p.edit(guard, func(reads []*podRead) []*podRead {
		return slices.DeleteFunc(reads, func(read *podRead) bool {
			return slices.ContainsFunc(completed, func(record v1alpha1.PodRecord) bool { return record.UID == read.uid })
		})
	})
}

// lookAgain returns when to store what is still being read, or zero.
func (p *podRecords) lookAgain(guard types.NamespacedName) time.Time {
	if len(p.of(guard)) == 0 {
		return time.Time{}
	}
	return time.Now().Add(safetyNet)
}

func (p *podRecords) forget(guard types.NamespacedName) {
	p.edit(guard, func([]*podRead) []*podRead { return nil })
}

func (p *podRecords) find(guard types.NamespacedName, pod incident.Pod) *podRead {
	for _, read := range p.of(guard) {
		if read.uid == pod.UID {
			return read
		}
	}
	return nil
}

func (p *podRecords) of(guard types.NamespacedName) []*podRead {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.byGuard[guard])
}

func (p *podRecords) edit(guard types.NamespacedName, change func([]*podRead) []*podRead) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byGuard == nil {
		p.byGuard = map[types.NamespacedName][]*podRead{}
	}
	if p.byGuard[guard] = change(p.byGuard[guard]); len(p.byGuard[guard]) == 0 {
		delete(p.byGuard, guard)
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
