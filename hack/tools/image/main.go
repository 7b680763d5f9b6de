// Command image wraps one static binary in an image archive that docker and containerd can load.
// The same binary always gives the same image.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	binary := flag.String("binary", "", "static Linux binary, which becomes the entrypoint")
	arch := flag.String("arch", runtime.GOARCH, "architecture of the binary")
	tag := flag.String("tag", "", "name:tag of the image")
	output := flag.String("output", "", "archive to write")
	flag.Parse()
	if err := run(*binary, *arch, *tag, *output); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(binary, arch, tagName, output string) error {
	if binary == "" || tagName == "" || output == "" {
		return errors.New("give -binary, -tag and -output")
	}
	tag, err := name.NewTag(tagName)
	if err != nil {
		return fmt.Errorf("%q is not an image name such as example.com/guardian:v1: %w", tagName, err)
	}
	layer, err := layerOf(binary)
	if err != nil {
		return err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		// The user is a number so that the kubelet can verify runAsNonRoot.
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/" + filepath.Base(binary)}},
	})
	if err != nil {
		return err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(output, tag, image)
}

func layerOf(binary string) (v1.Layer, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(&tar.Header{Name: filepath.Base(binary), Mode: 0o555, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
}
