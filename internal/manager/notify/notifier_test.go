package notify

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

func TestTurningItOnReplaysNoHistory(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repair("before")
		w.store(guardOf("prod", "stuck", stuck(time.Now(), failing("a"))))
		w.pass(time.Minute)
		first, second := destination("first", Webhook), destination("second", Webhook)
		w.route(first)
		w.repair("after")
		w.pass(time.Minute)
		w.route(first, second)
		w.pass(time.Minute)

		w.Expect(w.told("first")).To(ConsistOf("stuck", "after"))
		w.Expect(w.told("second")).To(ConsistOf("stuck"))
	})
}

func TestFailoversRepeatAndLoseNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		to := destination("ops", Webhook)
		w.route(to)
		w.store(guardOf("prod", "stuck", stuck(time.Now(), failing("a"))))
		want := []string{"stuck"}
		for i, gap := range []time.Duration{time.Second, time.Minute, time.Hour, 20 * time.Hour, time.Second} {
			sent, waiting, missed := fmt.Sprint("sent", i), fmt.Sprint("waiting", i), fmt.Sprint("missed", i)
			want = append(want, sent, waiting, missed)
			w.repair(sent)
			w.pass(gap)
			w.failWith(&failure{})
			w.repair(waiting)
			w.pass(gap / 2)
			w.failOver()
			w.repair(missed)
			w.pass(gap / 2)
			w.failWith(nil)
			w.route(to)
			w.pass(gap)
		}
		w.Expect(w.told("ops")).To(ConsistOf(want))

		w.store(guardOf("prod", "stuck"))
		w.pass(3 * time.Hour)
		w.Expect(w.notifier.Ledger()).To(MatchRegexp(`^\{"ops":\{"since":\d+\}\}$`), "the ledger must not grow")
	})
}

func TestARequestUnderWayMayFinishAtAFailover(t *testing.T) {
	inWorld(t, func(w *world) {
		routes := []Destination{destination("slow", Webhook), destination("dead", Webhook)}
		w.route(routes...)
		w.answerWith(func(ctx context.Context, to *Destination, _ []Notice) *failure {
			if to.Name == "dead" {
				<-ctx.Done()
				return &failure{}
			}
			time.Sleep(time.Second)
			return nil
		})
		w.repair("zk")
		w.pass(0)
		began := time.Now()
		w.failOver()
		w.Expect(time.Since(began)).To(Equal(stopGrace))
		w.failWith(nil)
		w.route(routes...)
		w.pass(time.Minute)

		w.Expect(w.told("slow")).To(ConsistOf("zk"))
		w.Expect(w.told("dead")).To(ConsistOf("zk"))
	})
}

func TestADeadDestinationDelaysNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.route(destination("dead", Webhook), destination("alive", Webhook))
		w.answerWith(func(ctx context.Context, to *Destination, _ []Notice) *failure {
			if to.Name == "dead" {
				<-ctx.Done()
				return &failure{}
			}
			return nil
		})
		for _, name := range []string{"a", "b", "c"} {
			w.repair(name)
			w.pass(0)
			w.Expect(w.told("alive")).To(ContainElement(name))
		}
	})
}

func TestRetries(t *testing.T) {
	inWorld(t, func(w *world) {
		to := destination("ops", Slack)
		w.route(to)
		w.failWith(&failure{retryAfter: 90 * time.Second})
		w.repair("a")
		w.pass(time.Second)
		w.repair("b")
		w.route(to)
		w.pass(88 * time.Second)
		w.Expect(w.sent("ops")).To(HaveLen(1), "neither news nor reading the Secret again cuts Retry-After short")
		w.pass(time.Second)
		w.Expect(w.sent("ops")).To(HaveLen(2))

		w.failWith(&failure{})
		w.pass(time.Hour)
		w.Expect(len(w.sent("ops"))).To(BeNumerically("~", 20, 3))
		w.Expect(w.isFailing()).To(BeTrue())

		w.notifier.Forget("prod/a")
		delete(w.guards, "prod/a")
		w.failWith(nil)
		to.URL = "corrected"
		w.route(to)
		w.pass(chatGap)
		w.Expect(w.told("ops")).To(ConsistOf("a", "b"), "an edit is tried at once, and a remedy outlasts its guard")
		w.Expect(w.isFailing()).To(BeFalse())
	})
}

func TestGivingUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.route(destination("ops", Webhook))
		w.answerWith(func(_ context.Context, _ *Destination, notices []Notice) *failure {
			return map[string]*failure{"refused": {refused: true}, "crashes": {}}[notices[0].Workload]
		})
		w.repair("refused")
		w.repair("crashes")
		w.pass(time.Second)
		w.repair("fine")
		w.pass(2 * time.Minute)
		w.Expect(w.told("ops")).To(ConsistOf("fine"), "one notice must not block the others")
		w.pass(2 * time.Hour)
		w.Expect(w.drops()).To(Equal(1))
		w.pass(patience)
		w.Expect(w.drops()).To(Equal(2))
		w.Expect(w.isFailing()).To(BeFalse())

		requests := len(w.sent("ops"))
		w.store(w.guards["prod/refused"], w.guards["prod/crashes"])
		w.pass(time.Hour)
		w.Expect(w.sent("ops")).To(HaveLen(requests))
	})
}

func TestWhatHasPassedIsNotAskedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.route(destination("ops", Slack))
		w.store(guardOf("prod", "blink", stuck(time.Now(), failing("a"))))
		w.pass(time.Second)
		w.store(guardOf("prod", "blink"))
		w.pass(time.Minute)
		w.failWith(&failure{})
		w.store(guardOf("prod", "fixed", stuck(time.Now(), approvable("1"))), guardOf("prod", "deleted", stuck(time.Now(), approvable("1"))))
		w.pass(time.Minute)
		w.store(guardOf("prod", "fixed"))
		w.notifier.Forget("prod/deleted")
		w.failWith(nil)
		w.pass(time.Hour)
		w.Expect(w.told("ops")).To(BeEmpty())
		w.Expect(w.isFailing()).To(BeFalse())
	})
}

func TestOneStallIsToldOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.route(destination("ops", Slack))
		since := time.Now()
		for i := range 48 {
			w.store(guardOf("prod", "zk", stuck(since, failing(fmt.Sprint("pod-", i)))))
			w.pass(time.Hour)
		}
		w.Expect(w.told("ops")).To(HaveLen(1))
	})
}

func TestAFlappingWorkloadIsDamped(t *testing.T) {
	inWorld(t, func(w *world) {
		w.route(destination("ops", Slack))
		for range 180 {
			w.store(guardOf("prod", "zk", stuck(time.Now(), failing("a"))))
			w.pass(time.Minute)
			w.store(guardOf("prod", "zk"))
			w.pass(time.Minute)
		}
		w.Expect(w.told("ops")).To(HaveLen(9), "180 stalls in six hours")

		w.store(guardOf("prod", "zk", stuck(time.Now(), failing("a"))))
		w.pass(longestQuiet)
		w.Expect(w.told("ops")).To(HaveLen(10), "a stall that lasts is told in the end")

		w.store(guardOf("prod", "zk"))
		w.pass(memory)
		w.store(guardOf("prod", "zk", stuck(time.Now(), failing("a"))))
		w.pass(settle)
		w.Expect(w.told("ops")).To(HaveLen(11), "after some calm it is told at once")
	})
}

func TestApprovalsFollowTheFindingID(t *testing.T) {
	inWorld(t, func(w *world) {
		to := destination("ops", Slack)
		to.Events = []Event{ApprovalAwaited}
		w.route(to)
		since := time.Now()
		ids := func() (ids []string) {
			for _, r := range w.sent("ops") {
				ids = append(ids, r.notices[0].FindingID)
			}
			return ids
		}
		for _, id := range []string{"1", "2", "3"} {
			w.store(guardOf("prod", "zk", stuck(since, approvable(id))))
			w.pass(time.Minute)
		}
		w.pass(firstQuiet)
		w.Expect(ids()).To(Equal([]string{"1", "3"}), "the last command that was sent must be one that works")

		w.store(guardOf("prod", "zk", ended(v1alpha1.OutcomeSucceeded, time.Now()), stuck(since, approvable("4"))))
		w.pass(0)
		w.Expect(ids()).To(Equal([]string{"1", "3", "4"}), "the next pod's approval is not held back")
	})
}

func TestAStorm(t *testing.T) {
	inWorld(t, func(w *world) {
		w.route(destination("chat", Teams), destination("hook", Webhook))
		var want []string
		for i := range 500 {
			want = append(want, fmt.Sprint("app-", i))
			w.store(guardOf("prod", want[i], stuck(time.Now(), failing("a"))))
			w.pass(time.Second)
		}
		w.pass(settle + chatInterval)

		for _, name := range []string{"chat", "hook"} {
			w.Expect(slices.Sorted(slices.Values(w.told(name)))).To(Equal(slices.Sorted(slices.Values(want))))
		}
		w.Expect(w.sent("hook")).To(HaveLen(500))
		messages := w.sent("chat")
		w.Expect(len(messages)).To(BeNumerically(">", 25))
		for i := 1; i < len(messages); i++ {
			w.Expect(messages[i].at.Sub(messages[i-1].at)).To(BeNumerically(">=", time.Second), "the limit of Slack")
			if i >= 25 {
				w.Expect(messages[i].at.Sub(messages[i-25].at)).To(BeNumerically(">", 5*time.Minute), "the limit of Teams")
			}
		}
	})
}

func TestEditsOfTheSecret(t *testing.T) {
	inWorld(t, func(w *world) {
		kept, removed, narrowed := destination("kept", Webhook), destination("removed", Webhook), destination("narrowed", Webhook)
		w.route(kept, removed, narrowed)
		w.repair("before")
		w.pass(time.Minute)
		w.notifier.Pause()
		w.repair("meanwhile")
		w.pass(time.Hour)
		w.Expect(w.told("kept")).To(ConsistOf("before"))

		w.failWith(&failure{})
		w.route(kept, removed, narrowed)
		w.pass(time.Second)
		narrowed.Namespaces = []string{"other"}
		w.route(kept, narrowed)
		w.pass(0)
		w.failWith(nil)
		w.pass(time.Hour)

		w.Expect(w.told("kept")).To(ConsistOf("before", "meanwhile"))
		w.Expect(w.told("removed")).To(ConsistOf("before"))
		w.Expect(w.told("narrowed")).To(ConsistOf("before"))
		w.Expect(w.notifier.Ledger()).NotTo(ContainSubstring("removed"))
	})
}

func TestTheLedgerFitsAConfigMap(t *testing.T) {
	t.Parallel()
	g, now, accounts := NewWithT(t), time.Now(), ledger{}
	for name, stalls := range map[string]int{"a": 10000, "b": 10000, "small": 10} {
		accounts[name] = &account{Since: now.Unix()}
		for i := range stalls {
			accounts[name].add(&Notice{ID: fmt.Sprintf("%020d", i), topic: fmt.Sprintf("%020d", i)}, now)
		}
	}
	data, err := accounts.encode()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(len(data)).To(And(BeNumerically("<", 1<<20), BeNumerically(">", 1<<19)))
	g.Expect(decodeLedger(data)).To(HaveKeyWithValue("small", HaveField("Topics", HaveLen(10))))

	g.Expect(decodeLedger([]byte(`{"a": null}`))).To(BeEmpty())
	g.Expect(New(Options{}, nil, nil).Restore([]byte("{"))).NotTo(Succeed())
}
