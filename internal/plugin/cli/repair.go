package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/repair"
	"github.com/rollout-guardian/rollout-guardian/internal/plugin/scan"
)

func (a *app) repairCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "repair KIND/NAME",
		Short: "Run one remedy, with no controller",
		Long: `Show which pods a guard would remove from a stuck workload and why, ask, and
then remove them with your own rights. The checks are the controller's own.

It exits with 0 if the remedy has worked or the workload needs none, 1 if no
remedy is safe or the remedy has failed, and 2 on an error.`,
		Example:           "  kubectl guard repair statefulset/zk\n  kubectl guard repair deployment/operator --dry-run",
		Args:              oneTarget(false),
		ValidArgsFunction: a.completeWorkloads,
	}
	in, yes, dryRun := &inputOptions{command: command}, yesFlag(command), command.Flags().Bool("dry-run", false, "only show what would be done")
	in.timeFlags()
	verifyTimeout := command.Flags().Duration("verify-timeout", 0, "how long a successor has to become Ready, and\nmust then stay so (default the guard's, or 2m)")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		target, targetErr := parseTarget(args)
		options, err := in.options(a.flags)
		if err := cmp.Or(targetErr, err); err != nil {
			return err
		}
		if *verifyTimeout > 0 {
			options.VerifyTimeout = verifyTimeout
		}
		c, err := a.connect(false)
		if err != nil {
			return err
		}
		name := scan.Workload{Namespace: c.namespace, Kind: target.Kind, Name: target.Name}
		session, proposal, err := c.propose(ctx, name, options)
		if err != nil {
			return err
		}
		if err := a.printProposal(name, proposal); err != nil || *dryRun || !proposal.Safe() {
			return err
		}
		if !*yes {
			if err := a.confirm(ctx, "Go ahead?"); err != nil {
				return err
			}
		}
		return a.runRepair(ctx, session, proposal)
	}
	return command
}

// propose proposes a repair, and adds any reason to leave the remedy to the controller.
func (c cluster) propose(ctx context.Context, name scan.Workload, options scan.Options) (*repair.Repair, repair.Proposal, error) {
	const patience = 15 * time.Second
	session, err := repair.Open(ctx, scan.Source{Client: c, Config: c.config}, name, options)
	if err != nil {
		return nil, repair.Proposal{}, err
	}
	proposal, err := session.Propose(ctx, patience)
	workload := fmt.Sprintf("%s/%s -n %s", strings.ToLower(string(name.Kind)), name.Name, name.Namespace)
	var obstacle string
	switch guard := session.Guard; {
	case err != nil || proposal.Remedy == "":
	case guard != nil && guard.Status.Remedy != nil:
		obstacle = fmt.Sprintf("RolloutGuard %s has a remedy under way. To follow it, run `kubectl guard explain %s`.", guard.Name, workload)
	case !proposal.Recreates || !session.Installed:
	case guard != nil && c.controllerMayRun(ctx, guard):
		obstacle = fmt.Sprintf("The guardian's controller would take over a Recreate. Let RolloutGuard %s run it: `kubectl guard explain %s` shows how.",
			guard.Name, workload)
	case guard == nil && c.controllerMayRun(ctx, nil):
		obstacle = fmt.Sprintf("Rollout Guardian is installed, and a Recreate then needs a guard. To give it one, run `kubectl label %s %s=true %s=%s`.",
			workload, v1alpha1.LabelEnabled, v1alpha1.LabelProfile, v1alpha1.ProfileProactive)
	}
	if obstacle != "" {
		proposal.Obstacles = append(proposal.Obstacles, obstacle)
	}
	return session, proposal, err
}

// controllerMayRun is false only if it is known that no controller runs. The guard may be nil.
func (c cluster) controllerMayRun(ctx context.Context, guard *v1alpha1.RolloutGuard) bool {
	if guard != nil && guard.Status.Controller != nil {
		_, down := c.outage(ctx, controllerSet{}.add(guard))
		return !down
	}
	deployments, err := c.controllers(ctx)
	for i := range deployments {
		why, _ := c.silence(ctx, v1alpha1.Controller{Namespace: deployments[i].Namespace, Lease: deployments[i].Name})
		if why == "" || deployments[i].Status.AvailableReplicas > 0 {
			return true
		}
	}
	return err != nil
}

// printProposal returns errFindings if the workload is not rolled out, and no remedy is safe.
func (a *app) printProposal(name scan.Workload, proposal repair.Proposal) error {
	switch {
	case proposal.Type == "" && proposal.RolledOut:
		a.out.line(bold, title(name)+" is rolled out, and needs no repair.")
		return nil
	case proposal.Type == "":
		a.out.paragraph("", title(name)+" is not rolled out, but has not stood still for long enough to count as stuck. Nothing was changed. "+
			"Try again later, or pass a shorter --stuck-after.")
		return errFindings
	}
	a.out.line(red, fmt.Sprintf("%s: %s", title(name), proposal.Type))
	a.out.paragraph("  Cause:    ", proposal.Why)
	if proposal.Remedy != "" {
		a.out.paragraph("  Remedy:   ", proposal.Remedy)
	}
	if len(proposal.Removes) > 0 {
		a.out.paragraph("  Removes:  ", "pod "+strings.Join(proposal.Removes, ", pod "))
	}
	for _, obstacle := range proposal.Obstacles {
		a.out.paragraph("  Blocked:  ", obstacle)
	}
	if !proposal.Safe() {
		a.out.line(bold, "No remedy is safe, so nothing was changed.")
		return errFindings
	}
	return nil
}

func (a *app) runRepair(ctx context.Context, session *repair.Repair, proposal repair.Proposal) error {
	view := &waitView{out: a.out, began: time.Now()}
	record, unfinished, err := session.Run(ctx, proposal, view.say)
	if ctx.Err() != nil && err != nil {
		err = errors.New("the repair was interrupted")
	}
	switch {
	case errors.Is(err, repair.ErrChanged):
		a.out.line(bold, "The workload has changed since it was shown, so nothing was done. Run this command again.")
		return errFindings
	case unfinished != nil && unfinished.Handover != nil:
		return fmt.Errorf("%w at step %s, and the old pods may be gone. Run this command again to finish the remedy, or to undo it", err, unfinished.Step)
	case unfinished != nil:
		return fmt.Errorf("%w. Pod %s may have been removed already, and Kubernetes then replaces it by itself", err, unfinished.Pod)
	case err != nil:
		return err
	}
	a.out.paragraph(string(record.Outcome)+": ", record.Message)
	if record.Outcome != v1alpha1.OutcomeSucceeded {
		return errFindings
	}
	return nil
}
