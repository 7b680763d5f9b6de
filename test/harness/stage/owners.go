package stage

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/test/harness/process"
)

// This file plays the owners of a Deployment, who go on writing to it during a remedy.

// Manifest returns the Deployment as people write it: with a rollingUpdate block, and no type.
func (w Deployment) Manifest() string {
	w.stage.T.Helper()
	manifest := w.Object()
	manifest.TypeMeta, manifest.Spec = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, w.Get().Spec
	manifest.Spec.Strategy.Type = ""
	text, err := yaml.Marshal(manifest)
	w.stage.Expect(err).NotTo(gomega.HaveOccurred())
	return string(text)
}

// KeepSpec puts the Deployment's present spec back whenever it changes, as an operator does, until
// the test ends.
func (w Deployment) KeepSpec() {
	s, spec := w.stage, w.Get().Spec
	var running sync.WaitGroup
	s.T.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := s.T.Context(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			w.restore(ctx, spec)
		}
	})
}

// restore ignores errors: the next round starts from a newer Deployment.
func (w Deployment) restore(ctx context.Context, spec appsv1.DeploymentSpec) {
	if deployment := w.Object(); w.stage.Read(deployment)() == nil && !equality.Semantic.DeepEqual(deployment.Spec, spec) {
		deployment.Spec = *spec.DeepCopy()
		_ = w.stage.Cluster.Client.Update(ctx, deployment)
	}
}

// Flux applies a manifest every two seconds with Flux's own library.
type Flux struct {
	stage   *Stage
	process *process.Process
}

// KeepApplying has Flux apply the Deployment as it is now, until the test ends. The test fails if
// an apply is refused.
func (w Deployment) KeepApplying() Flux {
	s := w.stage
	s.T.Helper()
	program, err := s.Cluster.Binaries.FluxApply(s.T.Context())
	s.Expect(err).NotTo(gomega.HaveOccurred())
	manifest := filepath.Join(s.T.TempDir(), "app.yaml")
	s.Expect(os.WriteFile(manifest, []byte(w.Manifest()), 0o600)).To(gomega.Succeed())
	flux := Flux{stage: s}
	flux.process, err = process.Start(manifest+".log", nil, program, "-cluster="+s.Cluster.Kubeconfig, "-manifest="+manifest)
	s.Expect(err).NotTo(gomega.HaveOccurred())
	s.T.Cleanup(func() {
		defer flux.process.Kill()
		s.Expect(flux.process.Exited()).To(gomega.BeFalse(), flux.process.Tail())
	})
	flux.AwaitRound()
	return flux
}

// AwaitRound waits until Flux has applied the manifest once more.
func (f Flux) AwaitRound() {
	f.stage.T.Helper()
	rounds := func() (int, error) {
		f.stage.Expect(f.process.Exited()).To(gomega.BeFalse(), f.process.Tail())
		log, err := os.ReadFile(f.process.Log)
		return strings.Count(string(log), "Deployment/"), err
	}
	before, err := rounds()
	f.stage.Expect(err).NotTo(gomega.HaveOccurred())
	f.stage.Eventually(rounds).Should(gomega.BeNumerically(">", before))
}
