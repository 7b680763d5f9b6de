package releases

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

func TestUpgradesAreCountedByUID(t *testing.T) {
	t.Parallel()
	// Each event is a UID and a status, with "-" in front for a deletion.
	for events, want := range map[string]string{
		"a:pending-upgrade a:failed b:pending-rollback a:superseded b:failed -a:superseded c:pending-upgrade c:failed": "failed failed",
		"a:pending-upgrade a:pending-upgrade a:deployed a:superseded":                                                  "deployed",
		"a:pending-upgrade -a:pending-upgrade":                                                                         "",
		"a:pending-upgrade a:superseded":                                                                               "",
		"a:failed b:deployed":                                                                                          "",
		"a:pending-upgrade a:failed b:pending-install":                                                                 "",
	} {
		var upgrades []rollout.Upgrade
		for event := range strings.FieldsSeq(events) {
			event, deleted := strings.CutPrefix(event, "-")
			uid, status, _ := strings.Cut(event, ":")
			upgrades = afterEvent(upgrades, rollout.ReleaseRecord{UID: types.UID(uid), Status: rollout.ReleaseStatus(status)}, deleted, time.Time{})
		}
		var got []string
		for _, upgrade := range upgrades {
			got = append(got, string(upgrade.Status))
		}
		NewWithT(t).Expect(strings.Join(got, " ")).To(Equal(want), events)
	}
}

func TestNoTokenIsKept(t *testing.T) {
	t.Parallel()
	kept := reduce(&metav1.ObjectMeta{Name: "pull", Annotations: map[string]string{
		"kubernetes.io/service-account.uid": "account", annotationToken: "token", "openshift.io/token-secret.value": "hunter2",
		"kubectl.kubernetes.io/last-applied-configuration": "hunter2",
	}})
	NewWithT(t).Expect(fmt.Sprintf("%+v", *kept)).To(And(ContainSubstring("AccountUID:account Token:token"), Not(ContainSubstring("hunter2"))))
}

func TestErrorThatMayShowASecretIsNotQuoted(t *testing.T) {
	t.Parallel()
	failure, _ := readConditions(&unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": []any{"odd", map[string]any{
		"type": "ReleaseFailed", "status": "True", "message": `cannot patch "db" with kind Secret: {"password": "hunter2"}`,
	}}}}})
	NewWithT(t).Expect(failure).To(HavePrefix("(withheld"))
}

func FuzzReleaseRecord(f *testing.F) {
	f.Add("store", "3", "failed", "example.com/v1", "Store", "store")
	f.Add("a/b", "-1", "\x1b[31m", "a/b/c", "Store; rm", "$(id)")
	f.Add("store", "+03", "failed", "example.com/../v1", "Store", "store")
	f.Fuzz(func(t *testing.T, release, version, status, apiVersion, kind, owner string) {
		record := parseRecord(&metav1.ObjectMeta{
			Name:            "sh.helm.release.v1." + release + ".v" + version,
			Labels:          map[string]string{"owner": "helm", "name": release, "version": version, "status": status},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner, Controller: new(true)}},
		})
		if record == nil {
			return
		}
		g := NewWithT(t)
		g.Expect(fmt.Sprint(record.Version)).To(Equal(version))
		g.Expect(record.Release + string(record.Status)).To(MatchRegexp(`^[a-z0-9.-]{2,85}$`))
		if record.Owner != nil {
			g.Expect(apiVersion + " " + kind + " " + owner).To(MatchRegexp(`^[a-z0-9.-]+/[a-z0-9-]+ [A-Za-z0-9]+ [a-z0-9.-]+$`))
		}
	})
}
