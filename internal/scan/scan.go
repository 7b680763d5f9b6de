// Package scan does for a person what the controller does for a guard: it reads a cluster or files
// once, and says which rollouts are stuck and which could become so. It changes nothing.
package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/observe/releases"
	"github.com/rollout-guardian/rollout-guardian/internal/store"
)

// Scanner holds what was read, and notes on what could not be.
type Scanner struct {
	objects *store.Store
	// evidence reads Events and logs: from the cluster, or from the same objects.
	evidence observe.Observer
	// releases is nil unless they could be read from a cluster.
	releases  *releases.Watch
	fromFiles bool

	mu    sync.Mutex
	notes []string
	// incomplete is true if something that every finding depends on could not be read.
	incomplete bool
}

func (s *Scanner) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// Options say how to judge.
type Options struct {
	Now time.Time
	// StuckAfter, if set, replaces that of every policy.
	StuckAfter *time.Duration
	// Connection is the flags that name the cluster, each after a space, for the commands in the result.
	Connection string
	// Dated is true if Now is when a dump was taken.
	Dated bool

	// thorough asks for the evidence about every pod that is not Ready.
	thorough bool
}

// Scan examines every workload.
func (s *Scanner) Scan(ctx context.Context, options Options) (Report, error) {
	report := Report{Workloads: []Workload{}}
	for _, w := range s.objects.Workloads("") {
		e, err := s.examine(ctx, w, options)
		if err != nil {
			return Report{}, err
		}
		if report.Checked++; len(e.Findings)+len(e.Warnings) > 0 {
			report.Workloads = append(report.Workloads, e.Workload)
		}
	}
	report.Notes, report.Incomplete = slices.Sorted(slices.Values(s.notes)), s.incomplete
	return report, nil
}
