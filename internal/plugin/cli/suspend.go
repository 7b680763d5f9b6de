package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) suspendCommand(suspend bool) *cobra.Command {
	verb, short, done := "resume", "Let a suspended guard act again", "RolloutGuard %s is resumed."
	if suspend {
		verb, short = "suspend", "Keep one guard from starting a remedy, and lift its fences"
		done = "RolloutGuard %s is suspended. It still reports, and finishes or undoes a Recreate that is under way."
	}
	return &cobra.Command{
		Use:               verb + " GUARD | KIND/NAME",
		Short:             short,
		Args:              oneTarget(true),
		ValidArgsFunction: a.completeGuards,
		RunE: func(command *cobra.Command, args []string) error {
			c, guards, err := a.guardsOf(command.Context(), args)
			if err != nil {
				return err
			}
			for _, guard := range guards {
				if err := c.edit(command.Context(), guard, func() { guard.Spec.Suspend = suspend }); err != nil {
					return err
				}
				a.out.paragraph("", fmt.Sprintf(done, guard.Name))
			}
			return nil
		},
	}
}
