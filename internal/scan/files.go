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

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-guardian/rollout-guardian/internal/manifest"
	"github.com/rollout-guardian/rollout-guardian/internal/observe"
	"github.com/rollout-guardian/rollout-guardian/internal/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/store"
)

// resourceFor finds the resource of a document. Most kinds play no part in a deadlock, and have none.
func resourceFor(resources []observe.Resource, apiVersion, kind string) (observe.Resource, bool) {
	for _, resource := range resources {
		if resource.Kind == kind && resource.Scan != observe.ScanNever &&
			(apiVersion == resource.GroupVersion().String() || resource.OlderVersion != "" && apiVersion == resource.Group+"/"+resource.OlderVersion) {
			return resource, true
		}
	}
	return observe.Resource{}, false
}

// kindNames lists the kinds of workload in words.
func kindNames(conjunction string) string {
	var names []string
	for _, kind := range rollout.Kinds() {
		names = append(names, string(kind.Name))
	}
	return strings.Join(names[:len(names)-1], ", ") + " " + conjunction + " " + names[len(names)-1]
}

// FromFiles reads files, the YAML and JSON files below folders, and for "-" standard input. An
// object without a namespace is put in the one given.
func FromFiles(paths []string, stdin io.Reader, namespace string) (*Scanner, error) {
	s := &Scanner{objects: store.New(), fromFiles: true}
	s.evidence = observe.Live(s.objects)
	for _, path := range paths {
		found, err := s.addPath(path, stdin, namespace)
		if err != nil {
			return nil, err
		}
		if found == 0 {
			return nil, fmt.Errorf("%s has no Kubernetes objects; give it the output of kubectl get -o yaml, or of helm template", displayName(path))
		}
	}
	if len(s.objects.Workloads("")) == 0 {
		s.note("The input has no %s, so there was nothing to check.", kindNames("or"))
	}
	return s, nil
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (s *Scanner) addPath(root string, stdin io.Reader, namespace string) (found int, err error) {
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

func (s *Scanner) addFile(path string, input io.Reader, namespace string) (found int, err error) {
	objects, others, err := manifest.Decode(input)
	if others > 0 {
		s.note("%s has documents that are not Kubernetes objects, which were passed over.", displayName(path))
	}
	resources := observe.Resources()
	for i := 0; i < len(objects) && err == nil; i++ {
		err = s.addManifest(resources, objects[i], namespace)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", displayName(path), err)
	}
	return len(objects), nil
}

func (s *Scanner) addManifest(resources []observe.Resource, raw manifest.Object, namespace string) error {
	apiVersion, kind := fmt.Sprint(raw["apiVersion"]), fmt.Sprint(raw["kind"])
	resource, wanted := resourceFor(resources, apiVersion, kind)
	if !wanted {
		if slices.ContainsFunc(rollout.Kinds(), func(k rollout.Kind) bool { return strings.EqualFold(kind, string(k.Name)) }) {
			s.note("A %q with apiVersion %.64q was passed over; only %s of apps/v1 are checked.", kind, apiVersion, kindNames("and"))
		}
		return nil
	}
	object, namespaced := resource.New(), !resource.ClusterScoped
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
	case resource.Optional:
		if err == nil {
			s.objects.Add(object)
		}
		return nil
	case err != nil:
		return fmt.Errorf("%s %.64q is not valid (%w); correct that field", kind, name, err)
	case name == "" && object.GetGenerateName() != "":
		return nil
	case len(validation.IsDNS1123Subdomain(name)) > 0 || namespaced && len(validation.IsDNS1123Label(object.GetNamespace())) > 0:
		return fmt.Errorf("%s %.64q in namespace %.64q has a name that Kubernetes would refuse; correct it", kind, name, object.GetNamespace())
	}
	if before := s.objects.Add(object); before != nil && !equality.Semantic.DeepEqual(before, object) {
		return errors.New(kind + " " + object.GetName() + " is there twice, with different contents; keep one, or scan the two apart")
	}
	return nil
}
