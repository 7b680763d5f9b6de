package stage

import (
	"slices"
	"testing"
	"time"
)

// ReportTimes reports the median and the longest of some times, in place of the time per iteration.
func ReportTimes(b *testing.B, times []time.Duration) {
	b.Helper()
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}
