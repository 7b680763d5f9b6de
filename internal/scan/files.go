package scan

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/manifest"
)

// emptyObject returns nil for a kind that plays no part in a deadlock.
func emptyObject(apiVersion, kind string) (object client.Object, namespaced bool) {
	switch apiVersion + " " + kind {
	case "v1 Node":
		return &corev1.Node{}, false
	case "v1 Namespace":
		return &corev1.Namespace{}, false
	case "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration":
		return &admissionv1.ValidatingWebhookConfiguration{}, false
	case "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration":
		return &admissionv1.MutatingWebhookConfiguration{}, false
	}
	return map[string]client.Object{
		"apps/v1 StatefulSet": &appsv1.StatefulSet{}, "apps/v1 Deployment": &appsv1.Deployment{}, "apps/v1 ReplicaSet": &appsv1.ReplicaSet{},
		"apps/v1 ControllerRevision": &appsv1.ControllerRevision{}, "v1 Pod": &corev1.Pod{}, "v1 ConfigMap": &corev1.ConfigMap{},
		"v1 Service": &corev1.Service{}, "v1 ServiceAccount": &corev1.ServiceAccount{}, "v1 PersistentVolumeClaim": &corev1.PersistentVolumeClaim{},
		"policy/v1 PodDisruptionBudget": &policyv1.PodDisruptionBudget{}, "policy/v1beta1 PodDisruptionBudget": &policyv1.PodDisruptionBudget{},
		"coordination.k8s.io/v1 Lease": &coordinationv1.Lease{}, v1alpha1.GroupVersion.String() + " RolloutGuard": &v1alpha1.RolloutGuard{},
	}[apiVersion+" "+kind], true
}

// FromFiles reads files, the YAML and JSON files below folders, and for "-" standard input. An
// object without a namespace is put in the one given.
func FromFiles(paths []string, stdin io.Reader, namespace string) (*Store, error) {
	s := newStore()
	s.fromFiles = true
	for _, path := range paths {
		found, err := s.addPath(path, stdin, namespace)
		if err != nil {
			return nil, err
		}
		if found == 0 {
			return nil, fmt.Errorf("%s has no Kubernetes objects; give it the output of kubectl get -o yaml, or of helm template", displayName(path))
		}
	}
	if len(all[*appsv1.StatefulSet](s, ""))+len(all[*appsv1.Deployment](s, "")) == 0 {
		s.note("The input has no StatefulSet or Deployment, so there was nothing to check.")
	}
	return s, nil
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (s *Store) addPath(root string, stdin io.Reader, namespace string) (found int, err error) {
	if root == "-" {
		return s.addFile(root, stdin, namespace)
	}
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root = filepath.Clean(root) + string(filepath.Separator) // So that a link to a folder is followed.
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir(), path != root && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		file, err := os.Open(path) //nolint:gosec // The user names the file.
		if err != nil {
			return err
		}
		defer file.Close()
		count, err := s.addFile(path, file, namespace)
		found += count
		return err
	})
	return found, err
}

func (s *Store) addFile(path string, input io.Reader, namespace string) (found int, err error) {
	objects, others, err := manifest.Decode(input)
	if others > 0 {
		s.note("%s has documents that are not Kubernetes objects, which were passed over.", displayName(path))
	}
	for i := 0; i < len(objects) && err == nil; i++ {
		err = s.addManifest(objects[i], namespace)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", displayName(path), err)
	}
	return len(objects), nil
}

func (s *Store) addManifest(raw manifest.Object, namespace string) error {
	apiVersion, kind := fmt.Sprint(raw["apiVersion"]), fmt.Sprint(raw["kind"])
	object, namespaced := emptyObject(apiVersion, kind)
	if object == nil {
		if strings.EqualFold(kind, "Deployment") || strings.EqualFold(kind, "StatefulSet") {
			s.note("A %q with apiVersion %.64q was passed over; only Deployment and StatefulSet of apps/v1 are checked.", kind, apiVersion)
		}
		return nil
	}
	data, err := json.Marshal(raw)
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(namespace)
	} else if !namespaced {
		object.SetNamespace("")
	}
	// Names end up in commands that people paste.
	switch name := object.GetName(); {
	case err != nil:
		return fmt.Errorf("%s %.64q is not valid (%w); correct that field", kind, name, err)
	case name == "" && object.GetGenerateName() != "":
		return nil
	case len(validation.IsDNS1123Subdomain(name)) > 0 || namespaced && len(validation.IsDNS1123Label(object.GetNamespace())) > 0:
		return fmt.Errorf("%s %.64q in namespace %.64q has a name that Kubernetes would refuse; correct it", kind, name, object.GetNamespace())
	}
	if before := s.add(object); before != nil && !equality.Semantic.DeepEqual(before, object) {
		return errors.New(kind + " " + object.GetName() + " is there twice, with different contents; keep one, or scan the two apart")
	}
	return nil
}
