// Command demo breaks rollouts on a local control plane, shows them stuck, and lets the guardian
// repair them. Every command that it prints is one that it runs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

// chartValues shortens the default waits, and turns on logs and what a hold needs.
const chartValues = `
defaults: {stuckAfter: 5s, verifyTimeout: 30s}
podLogs: {enabled: true}
fencing: {enabled: true}
helmReleases: {enabled: true, ownerAPIGroups: [fixtures.invalid]}
`

func main() {
	keep := flag.Bool("keep", false, "leave the cluster running until Ctrl-C")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(keep bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Println("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.")
	on, err := cluster.StartWithFixture(ctx, "member")
	if err != nil {
		return err
	}
	defer func() { on.Close(err != nil && ctx.Err() == nil) }()
	fmt.Printf("Installing the guardian on Kubernetes %s, with these values:\n%s", on.Version, chartValues)
	if err := on.InstallWithoutPods(ctx, chartValues); err != nil {
		return err
	}
	if _, err := on.StartManager(ctx, cluster.ManagerOptions{}); err != nil {
		return err
	}

	s := &script{cluster: on}
	staleRevision(ctx, s)
	leaderLock(ctx, s)
	proactive(ctx, s)
	releaseLoop(ctx, s)
	history(ctx, s)
	if s.err != nil || !keep {
		return s.err
	}
	fmt.Printf("\nThe cluster runs until you press Ctrl-C. In another terminal:\n\n  export KUBECONFIG=%s\n  %s get rolloutguards\n",
		on.Kubeconfig, on.KubectlPath())
	<-ctx.Done()
	return nil
}
