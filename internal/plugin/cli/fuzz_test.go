package cli_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

// FuzzDump puts one more file, of any name, into an archive that has a failing pod.
func FuzzDump(f *testing.F) {
	pods := listOf("Pod", crashingPod)
	f.Add("db/zk-0/logs.txt", "==== START logs for container zk of pod db/zk-0 ====\nfatal\n==== END logs for container zk of pod db/zk-0 ====\n")
	f.Add("image/namespaces/db/pods/zk-0/zk/zk/logs/current.log", "2020-03-01T12:00:00.1Z fatal")
	f.Add("b/cluster-resources/pods/db.json", "["+crashingPod+"]")
	f.Add("image/namespaces/db/core/pods.yaml", asYAML(pods))
	f.Add("web.yaml", deployment("web", hostPort, "")+"status: {observedGeneration: 1, replicas: 2}")
	f.Add("../../events.json", listOf("Event", `{"metadata": {"name": "a"}, "lastTimestamp": "2020-03-01T11:30:00Z"}`))
	f.Fuzz(func(t *testing.T, name, text string) {
		if len(name) > 255 {
			return
		}
		root := folder{"dump.zip": folder{"other/pods.json": pods, "dump/" + name: text}.zip()}.write(t)
		output, code := run(t, "", "scan -o json -f "+filepath.Join(root, "dump.zip"))
		if code == 2 {
			NewWithT(t).Expect(output).To(ContainSubstring("dump.zip"), "an error must name its file")
		} else {
			NewWithT(t).Expect(json.Valid([]byte(output))).To(BeTrue(), output)
		}
	})
}
