package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// These patterns match the plain and structured logs of client-go, controller-runtime and operator-lib.
var (
	asksForLock = regexp.MustCompile(`(?i)attempting to acquire leader lease`)
	// findsLockHeld matches the line that names the holder of a leader-for-life lock.
	findsLockHeld = regexp.MustCompile(`Found existing lock`)
	// stopsWaiting matches a line which says that the pod has the lock, is forbidden to ask for it, or has crashed.
	stopsWaiting = regexp.MustCompile(`(?i)successfully acquired lease|became the leader|forbidden|panic|fatal|^F\d{4} `)
	// Any other error is a sign of a bad release, unless it is about a probe or the election itself.
	errorLine     = regexp.MustCompile(`^E\d{4} |\bERROR\b|(?i:level"?[=:] ?"?error|^error\b)`)
	expectedError = regexp.MustCompile(`(?i)healthz|readyz|livez|probe|readiness|leader|\blease\b|resource lock`)
)

// logShowsWait reports whether a new pod's log shows that the pod is still waiting for a lock.
//
// Most programs log that they ask for the lock and become Ready without it, so a bad release may log the
// same line. The log therefore counts only if the holder became Ready when it began to lead.
func (in Input) logShowsWait(waiter, holder rollout.Pod, lock rollout.Lock) bool {
	container, _ := waiter.FailingContainer(in.Clock.Now())
	if !in.waits(waiter) || !readyOnceItLed(holder, lock) {
		return false
	}
	asks, subject := asksForLock, lock.Namespace+"/"+lock.Name
	if lock.ForLife() {
		asks, subject = findsLockHeld, holder.Name
	}
	names, waits := regexp.MustCompile(`(^|[^\w-])`+regexp.QuoteMeta(subject)+`($|\.\.\.|[^\w.-])`), false
	for line := range strings.Lines(in.Evidence.RecentLog(rollout.ContainerID{Pod: waiter.UID, Container: container.Spec.Name})) {
		fails := stopsWaiting.MatchString(line) || errorLine.MatchString(line) && !expectedError.MatchString(line)
		waits = !fails && (waits || asks.MatchString(line) && names.MatchString(line))
	}
	return waits
}

// readyOnceItLed reports whether a holder became Ready just after it took a lock. If it became Ready much later, its
// status no longer shows whether it was Ready before.
func readyOnceItLed(holder rollout.Pod, lock rollout.Lock) bool {
	const rounding, slowKubelet = time.Second, time.Minute
	after := holder.ReadinessSince().Sub(lock.AcquiredAt)
	return holder.Ready() && after >= -rounding && after <= rollout.StartAllowance(&holder.Spec)+slowKubelet
}

// HasSameProbes reports whether the waiter's failing container has the same probes as the holder's container of that name.
func HasSameProbes(holder, waiter rollout.Pod, now time.Time) bool {
	container, _ := waiter.FailingContainer(now)
	return slices.ContainsFunc(holder.Containers(), func(own rollout.Container) bool {
		return own.Spec.Name == container.Spec.Name && equality.Semantic.DeepEqual(own.Handlers(), container.Handlers())
	})
}
