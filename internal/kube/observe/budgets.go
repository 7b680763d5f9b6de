package observe

import (
	"cmp"
	"context"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func budgetsSource() Source {
	trim := func(budget *policyv1.PodDisruptionBudget) { budget.Annotations = nil }
	return Source{
		Input: rollout.InputBudgets, Needed: Query.inTrouble, Read: Observer.readBudgets,
		Resources: []Resource{resourceOf(policyv1.SchemeGroupVersion, trim, Resource{
			OlderVersion: "v1beta1", Verbs: listWatch(), Wakes: WakeStuckGuards,
			Scan: ScanAll, IfForbidden: "a budget that refuses a repair goes unnoticed",
		})},
	}
}

func (o Observer) readBudgets(ctx context.Context, q Query) (fill, error) {
	var budgets policyv1.PodDisruptionBudgetList
	err := o.orCache().reader.List(ctx, &budgets, client.InNamespace(q.Guard.Namespace))
	slices.SortFunc(budgets.Items, func(a, b policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
	return func(snapshot *rollout.Snapshot) { snapshot.Budgets = budgets.Items }, err
}
