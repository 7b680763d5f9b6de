package input

import (
	"bytes"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/plugin/manifest"
)

// clusterServiceVersion passes on the Deployments that OLM would create.
func (r *reader) clusterServiceVersion(from Object) error {
	var version struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Install struct {
				Spec struct {
					Deployments []struct {
						Name string          `json:"name"`
						Spec json.RawMessage `json:"spec"`
					} `json:"deployments"`
				} `json:"spec"`
			} `json:"install"`
		} `json:"spec"`
	}
	if err := from.Into(&version); err != nil {
		return r.tolerate(from, fmt.Errorf("its ClusterServiceVersion is not valid (%w); correct that field", err))
	}
	if version.Metadata.UID != "" {
		return nil // A dump has the Deployments themselves.
	}
	for _, deployment := range version.Spec.Install.Spec.Deployments {
		// OLM chooses the namespace.
		data, err := json.Marshal(map[string]any{
			"apiVersion": "apps/v1", "kind": "Deployment", "spec": deployment.Spec,
			"metadata": metav1.ObjectMeta{Name: deployment.Name, Annotations: version.Metadata.Annotations},
		})
		if err == nil {
			_, err = manifest.Reader{Object: func(document manifest.Document) error {
				document.Line = from.Line
				return r.object(Object{Document: document, File: from.File, Named: from.Named, Rendering: from.File + " " + version.Metadata.Name})
			}}.Read(bytes.NewReader(data))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
