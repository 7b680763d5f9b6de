package observe_test

import (
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/kube/observe"
)

// The chart's roles are made from this file, and it from the markers in controllers/rbac.go.
func TestRolesAllowEverySource(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	text, err := os.ReadFile("../../../charts/rollout-guardian/generated/role.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	rules := map[string][]rbacv1.PolicyRule{}
	for document := range strings.SplitSeq(string(text), "---\n") {
		var role rbacv1.ClusterRole
		g.Expect(yaml.Unmarshal([]byte(document), &role)).To(Succeed())
		rules[role.Name] = role.Rules
	}
	for _, resource := range observe.Resources() {
		role := map[bool]string{false: "rollout-guardian", true: "with-fencing"}[resource.NeedsFencing]
		plural, _ := meta.UnsafeGuessKindToResource(resource.GroupVersionKind)
		for _, verb := range resource.Verbs {
			g.Expect(rules[role]).To(ContainElement(And(HaveField("APIGroups", ContainElement(resource.Group)),
				HaveField("Resources", ContainElement(plural.Resource)), HaveField("Verbs", ContainElement(verb)))),
				"add a marker for %s %s to controllers/rbac.go, and run make generate", verb, plural.Resource)
		}
		if resource.Wakes != observe.NotCached {
			g.Expect(resource.Verbs).To(ContainElements("list", "watch"), "%s is cached", resource.Kind)
		}
	}
}

func TestEveryInputHasOneSource(t *testing.T) {
	t.Parallel()
	g, covered := NewWithT(t), rollout.InputWholeObjects
	for _, source := range observe.Sources() {
		g.Expect(covered & source.Input).To(BeZero())
		covered |= source.Input
	}
	g.Expect(covered).To(Equal(rollout.AllInputs))
}
