package policy_test

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/policy"
)

type labelSet = map[string]string

func TestWhichNamespacesTheSelectorEnrols(t *testing.T) {
	t.Parallel()
	for selector, enrols := range map[string]bool{
		"null": false,
		"{}":   false,
		"{matchLabels: {}, matchExpressions: []}":                         false,
		"{matchLabels: {team: a}}":                                        true,
		"{matchLabels: {team: b}}":                                        false,
		"{matchExpressions: [{key: team, operator: Exists}]}":             true,
		"{matchExpressions: [{key: team, operator: NotIn, values: [a]}]}": false,
	} {
		g := NewWithT(t)
		config, err := policy.ParseConfig([]byte("optIn: {namespaceSelector: " + selector + "}"))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(config.LabelsOf(v1alpha1.KindDeployment, nil, labelSet{"team": "a"}).Enabled).To(Equal(enrols), selector)
	}
}

func TestLabelsWinOverTheSelector(t *testing.T) {
	t.Parallel()
	const enabled, mode, profile = v1alpha1.LabelEnabled, v1alpha1.LabelMode, v1alpha1.LabelProfile
	const enforce, approve, observe = v1alpha1.ModeEnforce, v1alpha1.ModeApprove, v1alpha1.ModeObserve
	config, err := policy.ParseConfig([]byte(`
optIn: {namespaceSelector: {matchLabels: {team: a}}}
defaults: {mode: Enforce, profile: bold}
profiles: {bold: {mode: Enforce}}`))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for name, tc := range map[string]struct {
		workload, namespace labelSet
		// want is empty for no guard.
		want       v1alpha1.Mode
		bySelector bool
	}{
		"no label":                       {nil, nil, observe, true},
		"a profile with a mode":          {labelSet{profile: "bold"}, nil, observe, true},
		"the Namespace's mode":           {nil, labelSet{mode: "enforce"}, enforce, true},
		"the workload's mode":            {labelSet{mode: "approve"}, labelSet{mode: "enforce"}, approve, true},
		"the Namespace opts in":          {nil, labelSet{enabled: "true"}, observe, false},
		"the workload opts in":           {labelSet{enabled: "true"}, nil, enforce, false},
		"the workload opts out":          {labelSet{enabled: "false"}, nil, "", false},
		"the Namespace opts out":         {nil, labelSet{enabled: "False"}, "", false},
		"the Namespace's label is empty": {nil, labelSet{enabled: ""}, "", false},
		"the Namespace's label is wrong": {nil, labelSet{enabled: "no"}, "", false},
	} {
		g, namespace := NewWithT(t), labelSet{"team": "a"}
		maps.Copy(namespace, tc.namespace)
		optIn := config.LabelsOf(v1alpha1.KindStatefulSet, tc.workload, namespace)
		g.Expect(namespace).To(HaveLen(len(tc.namespace)+1), "the labels belong to the cache")
		g.Expect([]bool{optIn.Enabled, optIn.BySelector}).To(HaveExactElements(tc.want != "", tc.bySelector), name)
		if !optIn.Enabled {
			continue
		}
		generated := guard("statefulset-zk", 0, v1alpha1.Settings{Mode: optIn.Mode})
		generated.Labels, generated.Spec.Profile = labelSet{v1alpha1.LabelGenerated: "true"}, optIn.Profile
		g.Expect(config.Resolve(generated, nil, optIn).Policy.Mode).To(Equal(tc.want), name)
		g.Expect(config.Resolve(guard("written", 0, v1alpha1.Settings{}), nil, optIn).Policy.Mode).To(Equal(tc.want), name)
	}
}

func TestSelectorCoversDaemonSetsOnlyWithConsent(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	config, err := policy.ParseConfig([]byte("optIn: {namespaceSelector: {matchLabels: {team: a}}}"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config.LabelsOf(v1alpha1.KindDaemonSet, nil, labelSet{"team": "a"}).Enabled).To(BeFalse())
	config.OptIn.DaemonSets = true
	g.Expect(config.LabelsOf(v1alpha1.KindDaemonSet, nil, labelSet{"team": "a"}).Enabled).To(BeTrue())
}
