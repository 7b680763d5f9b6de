package review_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/plan"
	"github.com/rollout-guardian/rollout-guardian/internal/policy"
	"github.com/rollout-guardian/rollout-guardian/internal/report"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/scan"
)

var update = flag.Bool("update", false, "rewrite the golden file") //nolint:gochecknoglobals // It is a flag.

// recording is what the controller read for one guard during a scenario.
type recording struct {
	Name    string
	Guard   types.NamespacedName
	Now     time.Time
	Config  policy.Config
	Objects json.RawMessage
	Release *rollout.Release
	Fencing rollout.Fencing
}

func TestRecordedScenarios(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	file, err := os.Open("testdata/scenarios.jsonl.gz")
	g.Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	lines, err := gzip.NewReader(file)
	g.Expect(err).NotTo(HaveOccurred())
	var got strings.Builder
	for decoder := json.NewDecoder(lines); decoder.More(); {
		var r recording
		g.Expect(decoder.Decode(&r)).To(Succeed())
		got.WriteString(r.replay(t))
	}
	if *update {
		g.Expect(os.WriteFile("testdata/scenarios.golden", []byte(got.String()), 0o600)).To(Succeed())
	}
	g.Expect(os.ReadFile("testdata/scenarios.golden")).To(BeEquivalentTo(got.String()))
}

func (r recording) replay(t *testing.T) string {
	t.Helper()
	g, ctx := NewWithT(t), t.Context()
	store, err := scan.FromFiles([]string{"-"}, bytes.NewReader(r.Objects), "")
	g.Expect(err).NotTo(HaveOccurred())
	from := observe.Live(store)
	guard, err := from.Guard(ctx, r.Guard)
	g.Expect(err).NotTo(HaveOccurred())
	snapshot, err := from.Snapshot(ctx, guard)
	g.Expect(err).NotTo(HaveOccurred())
	snapshot.Release, snapshot.Fencing = r.Release, r.Fencing
	guards, _ := from.Guards(ctx, guard.Namespace, guard.Spec.TargetRef)
	var peers []*v1alpha1.RolloutGuard
	for _, other := range guards {
		if other.Name != guard.Name {
			peers = append(peers, other)
		}
	}
	namespace, _ := from.Namespace(ctx, guard.Namespace)
	var own map[string]string
	if snapshot.Workload() != nil {
		own = snapshot.Workload().GetLabels()
	}
	labels := policy.ReadLabels(own, namespace.Labels)
	told := report.Review{
		Guard: guard, Resolution: r.Config.Resolve(guard, peers, labels), Snapshot: snapshot, Now: r.Now,
		ReleasesWatched: r.Config.HelmReleases.Covers(guard.Namespace),
	}
	if told.Resolution.Problem == nil {
		told.Diagnosis = diagnose.Diagnose(snapshot, told.Resolution.Policy, &guard.Status, r.Now)
	}
	in := plan.Input{
		Guard: guard, Peers: peers, Policy: told.Resolution.Policy, Snapshot: snapshot, Findings: told.Diagnosis.Findings, Now: r.Now,
		Relabelled: snapshot.Workload() != nil && policy.IsGenerated(guard) && !labels.FollowedBy(guard), Brakes: plan.Brakes{Stop: plan.StopOn(namespace)},
	}
	in.Neighbours, _ = from.GuardsIn(ctx, guard.Namespace)
	told.Decision = plan.Decide(in)
	scanned, err := store.Scan(ctx, scan.Options{Now: r.Now, Dated: true})
	g.Expect(err).NotTo(HaveOccurred())

	var out strings.Builder
	line := func(label string, value any) {
		text, err := json.Marshal(value)
		g.Expect(err).NotTo(HaveOccurred())
		fmt.Fprintf(&out, "%s: %s\n", label, text)
	}
	fmt.Fprintf(&out, "== %s\n", r.Name)
	stored, status := reflect.ValueOf(guard.Status), told.Status()
	for field, value := range reflect.ValueOf(status).Fields() {
		if field.Name == "Findings" && value.Len() > 0 || !equality.Semantic.DeepEqual(value.Interface(), stored.FieldByIndex(field.Index).Interface()) {
			line("status."+field.Name, value.Interface())
		}
	}
	if effect := told.Decision.NextEffect(); effect != nil {
		line("effect "+reflect.TypeOf(effect).Name(), effect)
	}
	for _, effect := range plan.DryRuns(in, told.Decision) {
		line("dry run", reflect.TypeOf(effect).Name())
	}
	for _, event := range told.Events() {
		line("event "+event.Reason, event.Note)
	}
	line("scan", scanned.Workloads)
	return out.String()
}
