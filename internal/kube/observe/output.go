package observe

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// What rollout.PodOutput.Unread can name.
const (
	UnreadEvents = "Events"
	UnreadLogs   = "logs"
)

// HasLogs reports whether a container has a log that may be read.
func (o Observer) HasLogs(pod rollout.Pod, container rollout.Container) bool {
	return o.installation.ReadLog != nil && !pod.NodeUnreachable && (container.State.Running != nil || container.LastExit() != nil)
}

// PodLogs reads the end of a container's current and previous logs, side by side.
func (o Observer) PodLogs(ctx context.Context, pod rollout.Pod, container rollout.Container) (output rollout.PodOutput) {
	if !o.HasLogs(pod, container) {
		return output
	}
	var (
		reading                 sync.WaitGroup
		currentErr, previousErr error
	)
	if container.LastTerminationState.Terminated != nil {
		reading.Go(func() {
			output.PreviousLog, previousErr = o.installation.ReadLog(ctx, pod.Namespace, pod.Name, container.Spec.Name, true)
		})
	}
	output.Log, currentErr = o.installation.ReadLog(ctx, pod.Namespace, pod.Name, container.Spec.Name, false)
	if reading.Wait(); currentErr != nil || previousErr != nil {
		output.Unread = []string{UnreadLogs}
	}
	return output
}

// WithEvents adds a pod's Events to its output.
func (o Observer) WithEvents(ctx context.Context, pod rollout.Pod, output rollout.PodOutput) rollout.PodOutput {
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	var events corev1.EventList
	if err := o.reader.List(ctx, &events, client.InNamespace(pod.Namespace), client.Limit(mostEvents),
		client.MatchingFields{"involvedObject.uid": string(pod.UID)}); err != nil {
		output.Unread = append(slices.Clone(output.Unread), UnreadEvents)
	}
	sortByTime(events.Items)
	output.Events = events.Items
	return output
}
