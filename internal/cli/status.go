package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "List the guards, and what each does next", Example: "  kubectl guard status -A -w", Args: cobra.NoArgs}
	output, allNamespaces := outputFlag(command), allNamespacesFlag(command, "list the guards of every namespace")
	follow := command.Flags().BoolP("watch", "w", false, "go on, and print each change")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		c, err := a.connect(*allNamespaces)
		if err != nil {
			return err
		}
		var guards v1alpha1.RolloutGuardList
		if err := c.List(ctx, &guards, client.InNamespace(c.namespace)); err != nil {
			return err
		}
		view := &statusView{out: a.out, output: *output, withNamespace: *allNamespaces, print: a.out.table(""), shown: map[string]string{}}
		if err := view.list(&guards); err != nil {
			return err
		}
		if len(guards.Items) == 0 {
			a.errOut.paragraph("", "There are no guards here. To opt a workload in, label it "+v1alpha1.LabelEnabled+"=true.")
		}
		if a.mentionStops(ctx, c); *follow {
			return view.follow(ctx, c, guards.ResourceVersion)
		}
		return nil
	}
	return command
}

// mentionStops says where the guardian is stopped. It stays silent if the user may not list Namespaces.
func (a *app) mentionStops(ctx context.Context, c cluster) {
	var namespaces corev1.NamespaceList
	controllers, _ := c.controllers(ctx)
	_ = c.List(ctx, &namespaces)
	for i := range namespaces.Items {
		name := namespaces.Items[i].Name
		reason, stopped := namespaces.Items[i].Annotations[v1alpha1.AnnotationStop]
		switch home := slices.ContainsFunc(controllers, func(d appsv1.Deployment) bool { return d.Namespace == name }); {
		case stopped && home:
			a.errOut.paragraph("", fmt.Sprintf("The guardian is stopped everywhere (%.200q). To undo that: kubectl guard start -A", reason))
		case stopped && (c.namespace == "" || c.namespace == name):
			a.errOut.paragraph("", fmt.Sprintf("The guardian is stopped in %s (%.200q). To undo that: kubectl guard start -n %[1]s", name, reason))
		}
	}
}

type statusView struct {
	out           *printer
	output        format
	withNamespace bool
	print         func(rows ...[]string)
	// shown has the last row of each guard, so that a watch prints only what has changed.
	shown map[string]string
}

func (v *statusView) list(guards *v1alpha1.RolloutGuardList) error {
	rows := [][]string{v.columns("NAMESPACE", "GUARD", "MODE", "STATE", "NEXT", "TARGET", "BLOCKED BY")}
	for i := range guards.Items {
		rows = append(rows, v.row(&guards.Items[i]))
		v.shown[string(guards.Items[i].UID)] = strings.Join(rows[i+1], "\t")
		tidy(&guards.Items[i])
	}
	if v.output.structured() {
		guards.APIVersion, guards.Kind = v1alpha1.GroupVersion.String(), "RolloutGuardList"
		return v.out.structured(v.output, guards)
	}
	if len(guards.Items) > 0 {
		v.print(rows...)
	}
	return nil
}

func tidy(guard *v1alpha1.RolloutGuard) {
	guard.APIVersion, guard.Kind, guard.ManagedFields = v1alpha1.GroupVersion.String(), "RolloutGuard", nil
}

func (v *statusView) columns(cells ...string) []string {
	if !v.withNamespace {
		cells = cells[1:]
	}
	return narrowed([][]string{cells}, v.output == "wide", 2)[0]
}

func (v *statusView) row(guard *v1alpha1.RolloutGuard) []string {
	mode, state := "-", "NotSeenYet"
	if effective := guard.Status.EffectivePolicy; effective != nil {
		if mode = string(effective.Mode); effective.Suspend {
			mode = "Suspended"
		}
	}
	if stuck := meta.FindStatusCondition(guard.Status.Conditions, v1alpha1.ConditionStuck); stuck != nil {
		state = stuck.Reason
	}
	var vetoes []string
	for _, finding := range guard.Status.Findings {
		for _, reason := range finding.BlockedBy {
			vetoes = append(vetoes, string(reason))
		}
	}
	return v.columns(guard.Namespace, guard.Name, mode, state, cmp.Or(guard.Status.Next, "-"), guard.Spec.TargetRef.String(),
		cmp.Or(strings.Join(vetoes, ","), "-"))
}

func (v *statusView) follow(ctx context.Context, c cluster, version string) error {
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, &v1alpha1.RolloutGuardList{}, &client.ListOptions{Namespace: c.namespace, Raw: &options})
		},
	})
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		guard, isGuard := change.Object.(*v1alpha1.RolloutGuard)
		if !isGuard {
			return fmt.Errorf("the watch ended: %w; run the command again", apierrors.FromObject(change.Object))
		}
		if err := v.changed(guard, change.Type == watch.Deleted); err != nil {
			return err
		}
	}
	return nil
}

func (v *statusView) changed(guard *v1alpha1.RolloutGuard, deleted bool) error {
	if tidy(guard); v.output.structured() {
		if v.output == "yaml" {
			v.out.line(plain, "---")
		}
		return v.out.structured(v.output, guard)
	}
	if deleted {
		guard.Status.Next = "(deleted)"
	}
	if row := v.row(guard); v.shown[string(guard.UID)] != strings.Join(row, "\t") {
		v.shown[string(guard.UID)] = strings.Join(row, "\t")
		v.print(row)
	}
	return nil
}
