package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/input"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/wait"
)

// waitFlags say what to wait for, beside the arguments.
type waitFlags struct {
	files    []string
	selector string
	timeout  time.Duration
}

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait (KIND/NAME... | -f FILE | -l SELECTOR)",
		Short: "Wait for rollouts, and fail early with the cause",
		Long: `Wait until each rollout is complete, and show its progress. If one cannot
finish, say why and stop, unless its guard is about to repair it.

It needs nothing installed and only reads. It exits with 0 if all are complete,
1 if one cannot finish or the time is up, and 2 on an error.`,
		Example: `  kubectl guard wait deployment/shop statefulset/db --timeout 10m
  kubectl guard wait -l app.kubernetes.io/part-of=shop -o json
  helm get manifest shop | kubectl guard wait -f -`,
		ValidArgsFunction: func(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
			return a.completeWorkloads(command, nil, prefix)
		},
	}
	var flags waitFlags
	in, output := &inputOptions{command: command}, outputFlag(command)
	command.Flags().StringArrayVarP(&flags.files, "filename", "f", nil, "wait for the workloads in this file, folder or -")
	command.Flags().StringVarP(&flags.selector, "selector", "l", "", "wait for the workloads with these labels")
	command.Flags().DurationVar(&flags.timeout, "timeout", 15*time.Minute, "when to give up, or 0 for never")
	command.Flags().DurationVar(&in.stuckAfter, "stuck-after", 0, "how long a pod must have been failing\n(default the guard's stuckAfter, or 1m)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(flags.files) > 0 && !slices.ContainsFunc(args, namesAWorkload) { // -f a b, as a shell makes of a pattern.
			flags.files, args = append(flags.files, args...), nil
		}
		request, err := flags.parse(args)
		if err != nil {
			return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
		}
		if request.Options, err = in.options(a.flags); err != nil {
			return err
		}
		if err := a.locate(&request, flags.files); err != nil {
			return err
		}
		view := &waitView{out: a.out, began: time.Now(), shown: map[string]string{}}
		if output.structured() {
			view.out = a.errOut
		}
		request.Report, request.Say = view.report, view.say
		result, err := wait.Run(command.Context(), request)
		if err != nil {
			return err
		}
		if output.structured() {
			err = a.out.structured(*output, result)
		} else {
			a.printWait(result, flags.timeout, *output == "wide")
		}
		if result.State != wait.Complete {
			return cmp.Or(err, errFindings)
		}
		return err
	}
	return command
}

func namesAWorkload(arg string) bool {
	_, err := parseTarget([]string{arg})
	return err == nil && filepath.Ext(arg) == ""
}

// parse checks the command line. The workloads that it names have no namespace yet.
func (f waitFlags) parse(args []string) (request wait.Wait, err error) {
	request.Timeout = f.timeout
	switch ways := min(len(args), 1) + min(len(f.files), 1) + min(len(strings.TrimSpace(f.selector)), 1); {
	case ways != 1:
		return request, errors.New("name workloads as in deployment/shop, or pass -f, or pass -l, but only one of those")
	case f.timeout < 0:
		return request, fmt.Errorf("--timeout is %s; use zero or more", f.timeout)
	case len(args)+len(f.files) == 0:
		if request.Selector, err = labels.Parse(f.selector); err != nil {
			return request, fmt.Errorf("the selector is not valid: %w", err)
		}
	}
	var kind []string
	if len(args) > 1 && !strings.Contains(args[0], "/") { // KIND NAME..., as in kubectl.
		kind, args = args[:1], args[1:]
	}
	for _, arg := range args {
		target, err := parseTarget(slices.Concat(kind, []string{arg}))
		if err != nil {
			return request, fmt.Errorf("%.64q: %w", arg, err)
		}
		request.Workloads = append(request.Workloads, scan.Workload{Kind: target.Kind, Name: target.Name})
	}
	return request, nil
}

// locate connects to the cluster, and adds the workloads of the files. One without a namespace is where kubectl apply puts it.
func (a *app) locate(request *wait.Wait, files []string) error {
	if *a.flags.Timeout == "0" { // A connection that is cut without a word must not hold the wait up.
		*a.flags.Timeout = "15s"
	}
	c, err := a.connect(false)
	if err != nil {
		return err
	}
	request.Source = scan.Source{Client: c, Config: c.config, Namespace: c.namespace}
	for i := range request.Workloads {
		request.Workloads[i].Namespace = c.namespace
	}
	if len(files) == 0 {
		return nil
	}
	scanner, err := scan.FromFiles(files, input.Options{Stdin: a.streams.In, Namespace: c.namespace})
	if err != nil {
		return err
	}
	if request.Workloads = scanner.Workloads(); len(request.Workloads) == 0 {
		return errors.New("the input has no StatefulSet, Deployment or DaemonSet to wait for; check -f")
	}
	return nil
}

// waitView prints a line whenever something changes.
type waitView struct {
	out   *printer
	began time.Time
	// shown has the last line of each workload.
	shown map[string]string
}

func (v *waitView) say(text string) {
	v.out.line(plain, fmt.Sprintf("%6s  %s", time.Since(v.began).Round(time.Second), text))
}

func (v *waitView) report(status wait.Status) {
	if name, line := waitTitle(status), progressLine(status); v.shown[name] != line {
		v.shown[name] = line
		v.say(name + ": " + line)
	}
}

func waitTitle(status wait.Status) string {
	return title(scan.Workload{Namespace: status.Namespace, Kind: status.Kind, Name: status.Name})
}

func progressLine(status wait.Status) string {
	if status.State == wait.Complete {
		return "complete, " + status.Progress
	}
	var why string
	if cause := status.Cause; cause != nil && cause.Reason != v1alpha1.CauseUnknown {
		why = strings.TrimSpace(string(cause.Reason) + " " + cause.Object)
	}
	return strings.Join(slices.DeleteFunc([]string{status.Progress, why, status.Message}, func(part string) bool { return part == "" }), "; ")
}

func (a *app) printWait(result wait.Result, timeout time.Duration, wide bool) {
	complete := 0
	for _, status := range result.Workloads {
		switch status.State {
		case wait.Complete:
			complete++
		case wait.Failed:
			a.printUnfinished(status, "cannot finish: "+status.Reason, wide)
		case wait.TimedOut:
			a.printUnfinished(status, fmt.Sprint("timed out after ", timeout), wide)
		case wait.Waiting:
		}
	}
	a.printNotes(result.Notes)
	if result.Message != "" {
		a.out.paragraph("", fmt.Sprintf("Timed out after %s. %s", timeout, result.Message))
		return
	}
	a.out.line(bold, fmt.Sprintf("%d of %s complete.", complete, plural(len(result.Workloads), "rollout")))
}

func (a *app) printUnfinished(status wait.Status, what string, wide bool) {
	a.out.line(plain, "")
	a.out.line(red, waitTitle(status)+": "+what)
	if status.Progress != "" {
		a.out.paragraph("  Progress: ", status.Progress)
	}
	if status.Message != "" {
		a.out.paragraph("  State:    ", status.Message)
	}
	if len(status.Findings) == 0 && status.Cause != nil {
		a.out.paragraph("  Cause:    ", status.Cause.Message)
	}
	for _, finding := range status.Findings {
		a.printFinding(finding, wide)
	}
	a.out.line(plain, "")
}
