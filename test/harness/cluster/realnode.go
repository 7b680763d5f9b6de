package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
)

// The addresses that isolate.sh gives the bridge.
const (
	nodeAddress    = "10.244.0.1"
	serviceAddress = "10.96.0.1"
)

const importImage = "ctr --namespace k8s.io images import"

const networkConfig = `{"cniVersion": "0.4.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "10.96.0.0/24"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}`

const containerdConfig = `version = 2
root = "/run/containerd-root"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = %q }
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
maxPods: 240
resolvConf: ""
makeIPTablesUtilChains: false
registryPullQPS: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`

// StartRealNode starts the control plane, containerd and a real kubelet. The calling program
// must run under isolate.sh.
func StartRealNode(ctx context.Context) (*Cluster, error) {
	if os.Getenv("GUARDIAN_ISOLATED") == "" {
		return nil, errors.New("a real kubelet runs only inside test/harness/cluster/isolate.sh; use `make e2e`")
	}
	return start(ctx, func(c *Cluster) error {
		err := errors.Join(
			os.Mkdir(c.path("cni"), 0o700),
			os.WriteFile(c.path("cni/test.conflist"), []byte(networkConfig), 0o600),
			os.WriteFile(c.path("containerd.toml"), fmt.Appendf(nil, containerdConfig, binaries.FixtureImage("pause"), c.path("cni")), 0o600),
			os.WriteFile(c.path("kubelet.yaml"), []byte(kubeletConfig), 0o600),
			c.serve("containerd", "--config="+c.path("containerd.toml")),
		)
		if err != nil {
			return err
		}
		// Pods reach the `kubernetes` Service's address directly, so there is no kube-proxy.
		if err := c.startControlPlane(ctx, "443", []string{"--advertise-address=" + nodeAddress}, nil); err != nil {
			return err
		}
		if err := c.loadImages(ctx, importImage); err != nil {
			return err
		}
		kubelet, err := c.Binaries.Kubelet(ctx)
		if err != nil {
			return err
		}
		if err := c.serve(kubelet, "--config="+c.path("kubelet.yaml"), "--kubeconfig="+c.Kubeconfig,
			"--hostname-override="+nodeName, "--node-ip="+nodeAddress, "--cert-dir="+c.path("kubelet-pki")); err != nil {
			return err
		}
		return c.awaitNode(ctx)
	})
}

// Attach uses the current context of an existing cluster's kubeconfig. loadCommand, if any, is a
// shell command that is given each image archive as one more argument.
func Attach(ctx context.Context, kubeconfig, loadCommand string) (*Cluster, error) {
	return start(ctx, func(c *Cluster) error {
		if !filepath.IsAbs(kubeconfig) {
			kubeconfig = filepath.Join(c.Binaries.Root, kubeconfig)
		}
		if err := c.connect(ctx, kubeconfig); err != nil || loadCommand == "" {
			return err
		}
		return c.loadImages(ctx, loadCommand)
	})
}

// LoadImage gives the real node one more image.
func (c *Cluster) LoadImage(ctx context.Context, archive string) error {
	return load(ctx, importImage, archive)
}

// UntagImage takes a name from TagImage away again, as a registry's cleanup would.
func (c *Cluster) UntagImage(ctx context.Context, name string) error {
	if c.tags.Delete(name); os.Getenv("GUARDIAN_ISOLATED") == "" {
		return nil
	}
	if output, err := exec.CommandContext(ctx, "ctr", "--namespace=k8s.io", "images", "remove", name).CombinedOutput(); err != nil {
		return fmt.Errorf("removing %s: %w\n%s", name, err, output)
	}
	return nil
}

// TagImage gives an image a second name on every node, as if that had just been pushed.
func (c *Cluster) TagImage(ctx context.Context, image, name string) error {
	if c.tags.Store(name, image); os.Getenv("GUARDIAN_ISOLATED") == "" {
		return nil
	}
	if output, err := exec.CommandContext(ctx, "ctr", "--namespace=k8s.io", "images", "tag", image, name).CombinedOutput(); err != nil {
		return fmt.Errorf("tagging %s: %w\n%s", name, err, output)
	}
	return nil
}

func (c *Cluster) loadImages(ctx context.Context, command string) error {
	for _, archive := range c.Binaries.Images() {
		if err := load(ctx, command, archive); err != nil {
			return err
		}
	}
	return nil
}

func load(ctx context.Context, command, archive string) error {
	if output, err := exec.CommandContext(ctx, "sh", "-c", command+` "$1"`, "sh", archive).CombinedOutput(); err != nil {
		return fmt.Errorf("loading %s: %w\n%s", archive, err, output)
	}
	return nil
}
