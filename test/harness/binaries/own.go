package binaries

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// FixtureImage names the image of a program in test/harness/fixtures. Under .invalid, a wrong tag fails
// at once and no request leaves the machine.
func FixtureImage(name string) string { return "fixtures.invalid/" + name + ":1" }

func fixtureNames() []string { return []string{"pause", "member", "operator"} }

// Manager builds the controller, with the race detector if the calling program has it.
func (s *Store) Manager(ctx context.Context) (string, error) {
	path := filepath.Join(s.Root, "bin", "test", "manager")
	command := s.goCommand(ctx, ".", "build", "-o", path, "./cmd/manager")
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		path += "-race"
		command = s.goCommand(ctx, ".", "build", "-race", "-o", path, "./cmd/manager")
	}
	command.Env = nil // With the caller's settings, it shares compiled packages with the tests.
	return path, exclusively(path, func() error {
		return s.run("Building the controller (about 1 minute on 2 cores the first time)", command)
	})
}

// Plugin builds kubectl-guard.
func (s *Store) Plugin(ctx context.Context) (string, error) {
	path := filepath.Join(s.Root, "bin", "test", "kubectl-guard")
	command := s.goCommand(ctx, ".", "build", "-o", path, "./cmd/kubectl-guard")
	command.Env = nil // With the caller's settings, it shares compiled packages with the controller.
	return path, exclusively(path, func() error { return s.run("Building the plugin (about 2 minutes on 2 cores the first time)", command) })
}

// Release returns the source and the controller of an earlier commit, from the git history.
func (s *Store) Release(ctx context.Context, commit string) (source, manager string, err error) {
	bin, err := s.cached("release-"+commit, func(dir string) error {
		unpack := exec.CommandContext(ctx, "sh", "-c", `mkdir -p "$1" && git archive --output="$1.tar" "$2" && tar -xf "$1.tar" -C "$1"`, "sh", dir, commit)
		unpack.Dir = s.Root
		if err := s.run("Unpacking commit "+commit, unpack); err != nil {
			return err
		}
		build := s.goCommand(ctx, ".", "build", "-buildvcs=false", "-o", "bin/", "./cmd/manager")
		build.Dir, build.Env = dir, nil
		return s.run("Building the controller of commit "+commit, build)
	})
	return filepath.Dir(bin), filepath.Join(bin, "manager"), err
}

// Fixtures builds the programs that test pods run, or only the named ones. It returns the paths of all, by image.
func (s *Store) Fixtures(ctx context.Context, only ...string) (map[string]string, error) {
	dir := filepath.Join(s.Root, "bin", "test", "fixtures")
	programs, command := s.fixturesCommand(ctx, dir, only)
	command.Env = nil // With the caller's settings, they share compiled packages with the controller.
	return programs, exclusively(dir, func() error {
		return s.run("Building the programs that the pods run (up to 2 minutes on 2 cores the first time)", command)
	})
}

func (s *Store) fixturesCommand(ctx context.Context, dir string, only []string, flags ...string) (map[string]string, *exec.Cmd) {
	programs := map[string]string{}
	args := slices.Concat([]string{"build", "-ldflags=-s -w", "-o", dir + "/"}, flags)
	for _, name := range fixtureNames() {
		if programs[FixtureImage(name)] = filepath.Join(dir, name); len(only) == 0 || slices.Contains(only, name) {
			args = append(args, "./test/harness/fixtures/"+name)
		}
	}
	return programs, s.goCommand(ctx, ".", args...)
}

// BuildFixtureImages writes the archives that Images lists.
func (s *Store) BuildFixtureImages(ctx context.Context) error {
	programs, build := s.fixturesCommand(ctx, s.imageDir(), nil, "-trimpath")
	build.Env = append(build.Env, "GOOS=linux")
	err := exclusively(s.imageDir(), func() error { return s.run("Building the fixtures", build) })
	if err != nil {
		return err
	}
	if programs[FixtureImage("helm-operator")], err = s.HelmOperator(ctx, "linux"); err != nil {
		return err
	}
	for image, program := range programs {
		archive := filepath.Join(s.imageDir(), filepath.Base(program)+".tar")
		command := s.goCommand(ctx, "hack/tools/image", "run", ".", "-binary", program, "-tag", image, "-output", archive)
		if err := s.run("Building "+image, command); err != nil {
			return err
		}
	}
	return nil
}

// Images lists the archives that a real kubelet needs: the fixtures, and that of `make image`
// if there is one.
func (s *Store) Images() []string {
	archives := []string{filepath.Join(s.Root, "dist", "image.tar")}
	if _, err := os.Stat(archives[0]); err != nil {
		archives = nil
	}
	for _, name := range append(fixtureNames(), "helm-operator") {
		archives = append(archives, filepath.Join(s.imageDir(), name+".tar"))
	}
	return archives
}

func (s *Store) imageDir() string { return filepath.Join(s.Root, "bin", "test", "images") }
