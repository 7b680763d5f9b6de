package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

func (a *app) releaseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "release GUARD | KIND/NAME",
		Short:             "Admit one upgrade of a held Helm release now",
		Args:              oneTarget(true),
		ValidArgsFunction: a.completeGuards,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			c, named, err := a.guardsOf(ctx, args)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(named, func(guard *v1alpha1.RolloutGuard) bool { return guard.Status.Hold != nil })
			if i < 0 {
				return fmt.Errorf("RolloutGuard %s holds no release; kubectl get rolloutfences lists those that are held", named[0].Name)
			}
			release := named[i].Status.Hold.Evidence.Release
			// The fence stays for as long as any guard of the release holds it.
			guards, err := observe.Live(c).GuardsIn(ctx, c.namespace)
			for _, guard := range guards {
				if hold := guard.Status.Hold; err == nil && hold != nil && hold.Evidence.Release == release {
					err = c.edit(ctx, guard, func() { metav1.SetMetaDataAnnotation(&guard.ObjectMeta, v1alpha1.AnnotationTrial, hold.TrialID()) })
				}
			}
			if err == nil {
				a.out.paragraph("", fmt.Sprintf("One upgrade of Helm release %s is admitted. The hold ends if it works, and goes on if it fails.", release))
			}
			return err
		},
	}
}
