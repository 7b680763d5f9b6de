package sim

import (
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// never is later than any time of a run.
const never = time.Duration(math.MaxInt64 / 2)

// clock is the virtual time since the start of a run, and the tasks that wait for it.
type clock struct {
	now   time.Duration
	races uint64
	tasks []*task
}

// task is an actor's work. It runs at due, but not while it is stopped.
type task struct {
	name              string
	run               func()
	due, stoppedUntil time.Duration
}

func (t *task) wakeAt(at time.Duration) { t.due = min(t.due, at) }

func (c *clock) newTask(name string, run func()) *task {
	t := &task{name: name, run: run, due: never}
	c.tasks = append(c.tasks, t)
	return t
}

func (c *clock) drop(t *task) {
	c.tasks = slices.DeleteFunc(c.tasks, func(other *task) bool { return other == t })
}

// later runs a function once.
func (c *clock) later(after time.Duration, run func()) {
	t := c.newTask("timer", nil)
	t.due, t.run = c.now+after, func() { c.drop(t); run() }
}

// notify wakes a task as a watch event would, after a short delay.
func (c *clock) notify(tasks ...*task) {
	for _, t := range tasks {
		t.wakeAt(c.now + c.jitter(t.name, 5*time.Millisecond, 80*time.Millisecond))
	}
}

// step runs the next task, unless that is due after a time. It reports whether it ran one.
func (c *clock) step(until time.Duration) bool {
	var next *task
	at := until + 1
	for _, t := range c.tasks {
		if due := max(t.due, t.stoppedUntil); due < at {
			next, at = t, due
		}
	}
	if next == nil {
		c.now = max(c.now, until)
		return false
	}
	c.now, next.due = max(c.now, at), never
	next.run()
	return true
}

// jitter is a random delay that depends only on the schedule, the actor and the time. So a run without the
// guardian has the same races as one with it, up to its first write.
func (c *clock) jitter(actor string, least, most time.Duration) time.Duration {
	x := mix(c.races) ^ uint64(c.now)
	for i := range len(actor) {
		x = x*31 + uint64(actor[i])
	}
	return (least + time.Duration(mix(x)%uint64(most-least+1))).Truncate(time.Microsecond)
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

const epochSeconds = 1_772_366_400

func timeAt(at time.Duration) time.Time { return time.Unix(epochSeconds, int64(at)) }

func sinceStart(t time.Time) time.Duration { return t.Sub(timeAt(0)) }

// stamp is a time as the API server stores it, in whole seconds.
func stamp(at time.Duration) metav1.Time { return metav1.NewTime(timeAt(at.Truncate(time.Second))) }
