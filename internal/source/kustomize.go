package source

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/rollout-guardian/rollout-guardian/internal/manifest"
)

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(name))
}

// kustomizations builds those that no other builds on, so that a base is judged as its overlays leave it.
// If one fails, its bases get their turn. It returns the files that were used, by their absolute paths.
func (r *reader) kustomizations(folders []string) map[string]bool {
	used, users, bases := map[string]bool{}, map[string]int{}, map[string][]string{}
	folders = slices.DeleteFunc(slices.Compact(folders), func(folder string) bool {
		own := readKustomization(folder)
		for _, base := range slices.Concat(own.Resources, own.Components) {
			base = absolute(filepath.Join(folder, base))
			users[base], bases[folder] = users[base]+1, append(bases[folder], base)
		}
		return own.Kind == types.ComponentKind
	})
	for len(folders) > 0 {
		// In a cycle every one has a user, and the first is tried all the same.
		i := max(0, slices.IndexFunc(folders, func(folder string) bool { return users[absolute(folder)] == 0 }))
		folder := folders[i]
		folders = slices.Delete(folders, i, i+1)
		for _, base := range bases[folder] {
			users[base]--
		}
		if used[absolute(folder)] {
			continue
		}
		read, err := r.kustomization(folder)
		if maps.Copy(used, read); err != nil {
			r.sink.PassOver(folder, err)
		}
	}
	return used
}

// readKustomization returns an empty one if it cannot be read. Building it gives the error.
func readKustomization(folder string) (own types.Kustomization) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if parsed, err := parseKustomization(filepath.Join(folder, name)); err == nil {
			return parsed
		}
	}
	return own
}

// kustomization builds one, and returns the files and the folders of kustomizations that it used.
func (r *reader) kustomization(folder string) (used map[string]bool, err error) {
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // As in Flux.
	files := &offlineFiles{FileSystem: filesys.MakeFsOnDisk(), used: map[string]bool{}}
	built, err := build(options, files, absolute(folder))
	if err != nil {
		return nil, fmt.Errorf("kustomize cannot build it (%w); correct it, or pipe kustomize build into scan -f -", err)
	}
	for _, left := range files.leftOut {
		r.sink.PassOver(folder, fmt.Errorf("%s is left out, because it is not there or needs the network or a plugin", left))
	}
	for _, object := range built {
		if err := r.built(folder, object); err != nil {
			return nil, err
		}
	}
	return files.used, nil
}

// build turns the library's panics on malformed input into errors.
func build(options *krusty.Options, files filesys.FileSystem, folder string) (objects []*resource.Resource, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	built, err := krusty.MakeKustomizer(options).Run(files, folder)
	if err != nil {
		return nil, err
	}
	return built.Resources(), nil
}

func (r *reader) built(folder string, object *resource.Resource) error {
	from := Object{File: folder, Rendering: folder}
	if origin, err := object.GetOrigin(); err == nil && origin != nil && origin.Path != "" {
		from.File = filepath.Join(folder, origin.Path)
	}
	data, err := object.MarshalJSON()
	if err == nil {
		_, err = manifest.Reader{Object: func(document manifest.Document) error {
			text, _ := os.ReadFile(from.File) // A generated object has no file, and so no line.
			document.Line = lineInSource(string(text), document)
			from.Document = document
			return r.object(from)
		}}.Read(bytes.NewReader(data))
	}
	return errors.Join(r.tolerate(from, err), r.count(int64(len(data))))
}
