// Package input finds the Kubernetes objects and logs in what a user names with -f: files, folders, charts,
// kustomizations, support dumps and archives. It uses no network, and only the plugin links it.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollout-guardian/rollout-guardian/internal/plugin/manifest"
)

// MaxBytes bounds what one command reads, once unpacked.
const MaxBytes = 4 << 30

var errTooLarge = fmt.Errorf("the input is larger than the limit of %d GiB, unpacked; scan a part of it, such as one namespace", MaxBytes>>30)

// Object is a document and where it is from.
type Object struct {
	manifest.Document

	File string
	// Rendering names the chart or kustomization that it is part of, or is "".
	Rendering string
	// Named is true if the user named its file, which must then be right.
	Named bool
}

// Sink takes what is found.
type Sink interface {
	// Object returns an error for one that is not valid.
	Object(Object) error
	Log(manifest.Log)
	// PassOver is told of a file, or a part of one, that is left out.
	PassOver(file string, why error)
}

// Options say how to read.
type Options struct {
	Stdin io.Reader
	// Namespace is that of a chart's release.
	Namespace string
	// ValueFiles and Set are Helm's --values and --set, for every chart.
	ValueFiles, Set []string
}

// reader reads all the paths of one command.
type reader struct {
	Options

	sink   Sink
	values map[string]any
	// bytes counts towards MaxBytes.
	bytes  int64
	charts int
}

// Read reads files, folders, archives, patterns of those, and for "-" standard input. It returns
// the number of charts, which may render to nothing.
func Read(paths []string, options Options, sink Sink) (charts int, err error) {
	r := &reader{Options: options, sink: sink}
	if r.values, err = chartValues(options); err != nil {
		return 0, err
	}
	for _, path := range expand(paths) {
		if err := r.path(path); err != nil {
			return 0, err
		}
	}
	if r.charts == 0 && len(options.ValueFiles)+len(options.Set) > 0 {
		return 0, errors.New("--values and --set are for a Helm chart, and the input has none; name a chart's folder or archive with -f")
	}
	return r.charts, nil
}

// expand matches the patterns that no shell has.
func expand(paths []string) (expanded []string) {
	for _, path := range paths {
		matches := []string{path}
		if _, err := os.Stat(path); err != nil {
			if found, _ := filepath.Glob(path); found != nil { // A bad pattern is reported as a missing file.
				matches = found
			}
		}
		expanded = append(expanded, matches...)
	}
	return expanded
}

// DisplayName names a path in a message.
func DisplayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (r *reader) path(path string) error {
	if path == "-" {
		return r.stream(path, r.Stdin)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return r.folder(filepath.Clean(path))
	case info.Size() > MaxBytes:
		return fmt.Errorf("%s: %w", path, errTooLarge)
	case isChartFile(path):
		return inFile(path, r.chartFolder(filepath.Dir(path), nil))
	case isKustomization(path):
		_, err := r.kustomization(filepath.Dir(path))
		return inFile(path, err)
	}
	file, err := os.Open(path) //nolint:gosec // The user names the file.
	if err != nil {
		return err
	}
	defer file.Close()
	if hasZipName(path) {
		return inFile(path, r.zip(path, file, info.Size()))
	}
	return r.stream(path, file)
}

func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", DisplayName(path), err)
}

// file reads one file's objects. Unless the user named it, an error other than errTooLarge only passes it over.
func (r *reader) file(from Object, content io.Reader) error {
	others, err := manifest.Reader{
		Assume: typeInBundle(from.File),
		Log:    r.sink.Log,
		Object: func(document manifest.Document) error {
			from.Document = document
			return r.object(from)
		},
	}.Read(content)
	if err == nil && others > 0 {
		r.sink.PassOver(from.File, errors.New("it has documents that are not Kubernetes objects"))
	}
	return r.tolerate(from, err)
}

func (r *reader) object(object Object) error {
	if object.Kind == "ClusterServiceVersion" {
		return r.clusterServiceVersion(object)
	}
	return r.tolerate(object, r.sink.Object(object))
}

func (r *reader) tolerate(from Object, err error) error {
	if err == nil || from.Named || errors.Is(err, errTooLarge) {
		return err
	}
	if pathError := (&fs.PathError{}); errors.As(err, &pathError) && pathError.Path == from.File {
		err = pathError.Err
	}
	r.sink.PassOver(from.File, err)
	return nil
}

// count adds to what has been read, or is about to be.
func (r *reader) count(bytes int64) error {
	if r.bytes += min(bytes, MaxBytes+1); r.bytes > MaxBytes || bytes < 0 {
		return errTooLarge
	}
	return nil
}

// counted is a reader whose size is not known beforehand.
type counted struct {
	io.Reader

	total *reader
}

func (c counted) Read(data []byte) (int, error) {
	n, err := c.Reader.Read(data)
	if tooLarge := c.total.count(int64(n)); tooLarge != nil {
		return n, tooLarge
	}
	return n, err
}
