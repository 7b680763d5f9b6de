package cli

import (
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// names lists what a shell can complete. An error only means fewer suggestions.
func (a *app) names(command *cobra.Command, apiVersion, kind, prefix string) (names []string) {
	c, err := a.connect(false)
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "List"}}
	if err == nil && c.List(command.Context(), list, client.InNamespace(c.namespace)) == nil {
		for i := range list.Items {
			names = append(names, prefix+list.Items[i].Name)
		}
	}
	return names
}

func (a *app) completeNamespaces(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.names(command, "v1", "Namespace", ""), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeGuards(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.names(command, v1alpha1.GroupVersion.String(), "RolloutGuard", ""), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeWorkloads(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	for _, kind := range rollout.Kinds() {
		if len(args) == 0 {
			names = append(names, a.names(command, "apps/v1", string(kind.Name), strings.ToLower(string(kind.Name))+"/")...)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
