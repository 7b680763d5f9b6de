package cli_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
)

const withHostPort = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: dns}, spec: {template: {spec: {containers: [{ports: [{hostPort: 53}]}]}}}}`

func TestLevelThatFails(t *testing.T) {
	t.Parallel()
	const withNote = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {updateStrategy: {type: RollingUpdate}}}`
	inputs := []string{withNote, withHostPort, read(t, "dump.yaml")}
	for flags, codes := range map[string][]int{
		"":                         {0, 0, 1},
		"--strict":                 {0, 1, 1},
		"--strict -o sarif":        {0, 1, 1},
		"--fail-on=note":           {1, 1, 1},
		"--fail-on=warning":        {0, 1, 1},
		"--fail-on=error --strict": {0, 0, 1},
		"--fail-on=high":           {2, 2, 2},
	} {
		for i, input := range inputs {
			output, code := run(t, input, "scan -f - "+flags)
			NewWithT(t).Expect(code).To(Equal(codes[i]), "%s: %s", flags, output)
		}
	}
}

func TestAutoscalerSetsTheReplicas(t *testing.T) {
	t.Parallel()
	const autoscaler = "\n---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s}, " +
		"spec: {minReplicas: %d, scaleTargetRef: {kind: Deployment, name: %s}}}"
	for _, tc := range []struct {
		name, target   string
		replicas, code int
	}{{"dns", "dns", 4, 0}, {"scaler", "dns", 4, 0}, {"dns", "dns", 2, 1}, {"dns", "other", 4, 1}} {
		_, code := run(t, "---\n"+withHostPort+fmt.Sprintf(autoscaler, tc.name, tc.replicas, tc.target), "scan --strict -f -")
		NewWithT(t).Expect(code).To(Equal(tc.code), "%+v", tc)
	}
}

func TestQuotaIsReadFromFiles(t *testing.T) {
	t.Parallel()
	output, _ := run(t, withHostPort+"\n---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {pods: 1}}}", "scan -f -")
	NewWithT(t).Expect(output).To(ContainSubstring("ResourceQuota team limits pods to 1, and a rollout needs 2"))
}
