package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/test/harness/process"
)

// StoreChart is the chart that helm-operator serves as the kind Store.
const StoreChart = "test/harness/fixtures/store/chart"

// HelmOperatorOptions adjust StartHelmOperator.
type HelmOperatorOptions struct {
	Namespace string
	// Overrides are chart values that belong to the operator's version, not to a Store.
	Overrides map[string]string
	// Server, Authority and Token replace the administrator's access.
	Server    string
	Authority []byte
	Token     string
}

// InstallStores installs the CRD of the kind Store.
func (c *Cluster) InstallStores(ctx context.Context) error {
	const crd = "--filename=test/harness/fixtures/store/crd.yaml"
	if _, err := c.Kubectl(ctx, "", "apply", crd); err != nil {
		return err
	}
	return c.await(ctx, "the Store CRD", func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "", "get", "stores")
		return err
	})
}

// Watches returns helm-operator's configuration for the chart in a folder.
func Watches(chart string, overrides map[string]string) ([]byte, error) {
	return json.Marshal([]map[string]any{{"group": "fixtures.invalid", "version": "v1", "kind": "Store", "chart": chart, "overrideValues": overrides}})
}

// StartHelmOperator runs the real helm-operator for one namespace, as a local process.
func (c *Cluster) StartHelmOperator(ctx context.Context, options HelmOperatorOptions) (*process.Process, error) {
	prefix, kubeconfig := c.path("helm-operator-"+options.Namespace+"-"+strings.ToLower(rand.Text()[:4])), c.Kubeconfig
	program, programErr := c.Binaries.HelmOperator(ctx, runtime.GOOS)
	watches, err := Watches(filepath.Join(c.Binaries.Root, StoreChart), options.Overrides)
	err = errors.Join(programErr, err, os.WriteFile(prefix+".yaml", watches, 0o600))
	if options.Server != "" {
		kubeconfig = prefix + ".kubeconfig"
		err = errors.Join(err, writeKubeconfig(kubeconfig, options.Server, options.Authority, options.Token))
	}
	if err != nil {
		return nil, err
	}
	operator, err := process.Start(prefix+".log", []string{"KUBECONFIG=" + kubeconfig, "HOME=" + c.Dir, lazyCollector, "WATCH_NAMESPACE=" + options.Namespace},
		program, "run", "--watches-file="+prefix+".yaml", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	if err == nil {
		c.onStop(operator.Kill)
	}
	return operator, err
}
