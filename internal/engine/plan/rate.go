package plan

import "time"

// RateWindow is the time over which starts are counted.
const RateWindow = time.Minute

// Start is the start of a pod remedy.
type Start struct {
	Namespace string
	At        time.Time
}

// Demand is what one namespace asks of the installation's rate.
type Demand struct {
	// Waiting counts its guards that would start a remedy.
	Waiting int
	// Since is when it began to wait, or was last served.
	Since time.Time
}

// NextTurn returns when a namespace should ask again, or zero if it may start a remedy now. recent
// are the starts within RateWindow, oldest first.
//
// A free slot goes to the waiting namespace with the fewest recent starts, and among equals to the
// one that has waited longest. So one namespace's hundred incidents do not delay another's one.
func NextTurn(namespace string, limit int, recent []Start, demand map[string]Demand, now time.Time) time.Time {
	free := limit - len(recent)
	if free <= 0 {
		return recent[-free].At.Add(RateWindow)
	}
	used := map[string]int{}
	for _, start := range recent {
		used[start.Namespace]++
	}
	since := now
	if own, waiting := demand[namespace]; waiting {
		since = own.Since
	}
	for other, theirs := range demand {
		ahead := used[namespace] - used[other]
		if order := theirs.Since.Compare(since); order < 0 || order == 0 && other < namespace {
			ahead++
		}
		if other != namespace {
			free -= min(theirs.Waiting, max(ahead, 0))
		}
	}
	if free <= 0 {
		return now.Add(time.Second)
	}
	return time.Time{}
}
