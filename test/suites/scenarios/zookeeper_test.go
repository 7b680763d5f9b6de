//go:build e2e

package scenarios

import (
	"context"
	"fmt"
	"io"
	"log"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func TestZooKeeperLosesNoAcknowledgedWrite(t *testing.T) {
	s := newStage(t)
	if !s.Cluster.Audited() {
		t.Skip("it runs the node's own files, which only the test's own node is known to have")
	}
	s.Expect("/usr/share/java/zookeeper.jar").To(BeAnExistingFile(), "install Debian's libzookeeper-java and default-jre-headless")
	for i := range 3 {
		s.Create(zooKeeperVolume(fmt.Sprint(s.Namespace, "-", i)))
	}
	s.MustKubectl("apply --filename=test/suites/scenarios/testdata/zookeeper.yaml")
	set := s.ExistingStatefulSet().AwaitRolledOut()
	guard := set.Guard(stage.Proactive, stage.Suspended(true), stage.VerifyTimeout("2m"))
	writer := startWriter(s)
	repair := func(stuck ...*corev1.Pod) {
		s.ExpectKept(stuck...)
		guard.Edit(stage.Suspended(false))
		set.AwaitRolledOut()
		guard.AwaitOutcome(v1alpha1.OutcomeSucceeded)
		guard.Edit(stage.Suspended(true))
		s.Eventually(writer.acknowledged).Should(WithTransform(func(all []string) int { return len(all) }, BeNumerically(">", len(writer.acknowledged()))))
	}

	s.MustKubectl("set image statefulset/zk zk=fixtures.invalid/member:typo")
	broken := s.AwaitPod("zk-2", stage.CannotPull)
	s.MustKubectl("rollout undo statefulset/zk")
	repair(broken)

	// A bad template, then pod 0 is lost and returns on it, then the revert. The budget protects both.
	s.MustKubectl("set env statefulset/zk --containers=zk JAVA_TOOL_OPTIONS=-XX:+NoSuchOption")
	broken = s.AwaitPod("zk-2", stage.CrashLooping)
	s.MustKubectl("delete pod zk-0")
	lost := s.AwaitPod("zk-0", stage.CrashLooping)
	s.MustKubectl("rollout undo statefulset/zk")
	repair(broken, lost)

	// A bad configuration reaches the member that restarts, and its fix does not.
	settings := &corev1.ConfigMap{ObjectMeta: s.Meta("zk")}
	replace := func(old, next string) {
		s.Edit(settings, func() { settings.Data["zoo.cfg"] = strings.Replace(settings.Data["zoo.cfg"], old, next, 1) })
	}
	replace("tickTime=2000", "tickTime=2s")
	s.MustKubectl("delete pod zk-1")
	broken = s.AwaitPod("zk-1", stage.CrashLooping)
	s.AwaitNextSecond()
	replace("tickTime=2s", "tickTime=2000")
	repair(broken)

	s.Expect(s.Changes()).To(HaveExactElements("evict zk-2", "delete zk-0", HaveSuffix(" zk-2"), "evict zk-1"))
	acknowledged := writer.acknowledged()
	for member := range 3 {
		s.Eventually(missingOn).WithArguments(connect(s, member), acknowledged).Should(BeEmpty(), "writes that member %d lacks", member)
	}
	t.Logf("%d writes were acknowledged, and each member has them all", len(acknowledged))
}

func zooKeeperVolume(name string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}, StorageClassName: "zookeeper",
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{
			Path: "/run/" + name, Type: new(corev1.HostPathDirectoryOrCreate),
		}},
	}}
}

func connect(s *stage.Stage, members ...int) *zk.Conn {
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, fmt.Sprint("127.0.0.1:2181", member))
	}
	conn, _, err := zk.Connect(addresses, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	s.Expect(err).NotTo(HaveOccurred())
	s.T.Cleanup(conn.Close)
	return conn
}

func missingOn(conn *zk.Conn, names []string) ([]string, error) {
	present, _, err := conn.Children("/")
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(present, name) }), err
}

// writer creates a node ten times a second, and remembers those that ZooKeeper acknowledged.
type writer struct {
	mu    sync.Mutex
	names []string
}

func startWriter(s *stage.Stage) *writer {
	w := &writer{}
	go w.run(s.T.Context(), connect(s, 0, 1, 2))
	s.Eventually(w.acknowledged).ShouldNot(BeEmpty())
	return w
}

func (w *writer) run(ctx context.Context, conn *zk.Conn) {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		if created, err := conn.Create(fmt.Sprint("/write-", i), nil, 0, zk.WorldACL(zk.PermAll)); err == nil {
			w.mu.Lock()
			w.names = append(w.names, path.Base(created))
			w.mu.Unlock()
		}
		<-ticker.C
	}
}

func (w *writer) acknowledged() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.names)
}
