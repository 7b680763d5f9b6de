package cli

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/rollout-guardian/rollout-guardian/internal/scan"
)

// input holds the flags that scan and explain share.
type input struct {
	command    *cobra.Command
	files      []string
	at         string
	stuckAfter time.Duration
}

func inputFlags(command *cobra.Command) *input {
	in := &input{command: command}
	command.Flags().StringArrayVarP(&in.files, "filename", "f", nil, "read this file, folder or - and no cluster")
	command.Flags().StringVar(&in.at, "at", "", "when the dump was taken (default now)")
	command.Flags().DurationVar(&in.stuckAfter, "stuck-after", 0, "how long a pod must have been failing\n(default the guard's stuckAfter, or 1m)")
	return in
}

func (in *input) options(flags *genericclioptions.ConfigFlags) (options scan.Options, err error) {
	options.Now, options.Dated = time.Now(), in.at != ""
	for _, flag := range [][2]string{
		{"kubeconfig", *flags.KubeConfig},
		{"context", *flags.Context},
		{"cluster", *flags.ClusterName},
		{"server", *flags.APIServer},
	} {
		if flag[1] != "" && len(in.files) == 0 {
			options.Connection += " " + scan.Quote("--"+flag[0]+"="+flag[1])
		}
	}
	if in.at != "" {
		if options.Now, err = time.Parse(time.RFC3339, in.at); err != nil {
			return options, fmt.Errorf("--at is %.64q; write it as in 2026-03-01T12:00:00Z", in.at)
		}
	}
	if in.stuckAfter < 0 {
		return options, fmt.Errorf("--stuck-after is %s; use zero or more", in.stuckAfter)
	}
	if in.command.Flags().Changed("stuck-after") {
		options.StuckAfter = &in.stuckAfter
	}
	return options, nil
}

// read returns the scanner, and the namespace that was asked for.
func (a *app) read(ctx context.Context, in *input, source scan.Source, allNamespaces bool) (*scan.Scanner, string, error) {
	if len(in.files) > 0 {
		scanner, err := scan.FromFiles(in.files, a.streams.In, cmp.Or(*a.flags.Namespace, "default"))
		return scanner, *a.flags.Namespace, err
	}
	c, err := a.connect(allNamespaces)
	if err != nil {
		return nil, "", err
	}
	var showing sync.Mutex
	source.Client, source.Config, source.Namespace = c, c.config, c.namespace
	source.Progress = func(objects int64) {
		showing.Lock()
		defer showing.Unlock()
		a.errOut.progress(fmt.Sprintf("Reading the cluster: %d objects", objects))
	}
	source.Progress(0)
	defer a.errOut.progress("")
	scanner, err := scan.FromCluster(ctx, source)
	return scanner, c.namespace, err
}
