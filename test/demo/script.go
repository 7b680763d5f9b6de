package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

var jsonArgument = regexp.MustCompile(`\{\S+`)

// script runs steps until one fails, and skips the rest.
type script struct {
	cluster *cluster.Cluster
	err     error
}

func (s *script) say(text string) {
	if s.err == nil {
		fmt.Printf("\n# %s\n", text)
	}
}

// show prints a kubectl command, runs it and prints its output.
func (s *script) show(ctx context.Context, command string) {
	if s.err != nil {
		return
	}
	fmt.Println("$ kubectl", jsonArgument.ReplaceAllString(command, "'$0'"))
	var output string
	output, s.err = s.cluster.Kubectl(ctx, "", strings.Fields(command)...)
	fmt.Print(output)
}

// showPlugin is show for kubectl guard. A finding is no failure.
func (s *script) showPlugin(ctx context.Context, command string) {
	if s.err != nil {
		return
	}
	plugin, err := s.cluster.Binaries.Plugin(ctx)
	if s.err = err; err != nil {
		return
	}
	fmt.Println("$ kubectl guard", command)
	run := exec.CommandContext(ctx, plugin, append(strings.Fields(command), "--kubeconfig="+s.cluster.Kubeconfig)...)
	run.Stdout, run.Stderr = os.Stdout, os.Stderr
	if err := run.Run(); err != nil && run.ProcessState.ExitCode() != 1 {
		s.err = fmt.Errorf("running kubectl guard %s: %w", command, err)
	}
}

func (s *script) showEvents(ctx context.Context, guard string) {
	s.show(ctx, "get events --field-selector involvedObject.name="+guard+" -o custom-columns=REASON:.reason,MESSAGE:.message")
}

// await waits, silently, until a kubectl command's output matches a pattern.
func (s *script) await(ctx context.Context, command, pattern string) {
	if s.err != nil {
		return
	}
	wanted := regexp.MustCompile(pattern)
	var output string
	if err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		output, _ = s.cluster.Kubectl(ctx, "", strings.Fields(command)...) // What is asked for may not exist yet.
		return wanted.MatchString(output), nil
	}); err != nil {
		s.err = fmt.Errorf("waiting for `kubectl %s` to show %s: %w\n%s", command, pattern, err, output)
	}
}

// pause gives Kubernetes the time that it would need, if it were going to do anything.
func (s *script) pause(ctx context.Context) {
	if s.err == nil {
		select {
		case <-ctx.Done():
		case <-time.After(5 * time.Second):
		}
	}
}
