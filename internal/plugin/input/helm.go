package input

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/rollout-guardian/rollout-guardian/internal/plugin/manifest"
)

const chartFile = "Chart.yaml"

func isChartFile(name string) bool { return filepath.Base(name) == chartFile }

// chartValues merges --values and --set as Helm does, except that it fetches no URL.
func chartValues(options Options) (map[string]any, error) {
	values := map[string]any{}
	for _, name := range options.ValueFiles {
		file, err := os.Open(name) //nolint:gosec // The user names the file.
		if err != nil {
			return nil, fmt.Errorf("--values: %w", err)
		}
		more, err := loader.LoadValues(manifest.Text(file))
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%s is no YAML file of values (%w); correct it", name, err)
		}
		values = loader.MergeMaps(values, more)
	}
	for _, pairs := range options.Set {
		if err := strvals.ParseInto(pairs, values); err != nil {
			return nil, fmt.Errorf("--set is %.64q (%w); write it as in replicas=2", pairs, err)
		}
	}
	return values, nil
}

// chartFolder renders a chart. Dependencies that have not been downloaded are looked for among some other charts.
func (r *reader) chartFolder(folder string, others []string) error {
	r.charts++
	loaded, err := loadWithDependencies(folder, others, 0)
	if err != nil {
		return fmt.Errorf("it is no chart that Helm can load (%w); correct it", err)
	}
	return r.render(folder, loaded)
}

func (r *reader) chartArchive(name string) error {
	r.charts++
	loaded, err := loader.LoadFile(name)
	if err != nil {
		return fmt.Errorf("it is no chart that Helm can load (%w); unpack it, and scan the folder", err)
	}
	return r.render(name, loaded)
}

func loadWithDependencies(folder string, others []string, depth int) (*chart.Chart, error) {
	const deepest = 4
	loaded, err := loader.LoadFiles(chartFiles(folder, ""))
	if err != nil || depth == deepest {
		return loaded, err
	}
	for _, wanted := range missingDependencies(loaded) {
		relative, isLocal := strings.CutPrefix(wanted.Repository, "file://")
		from := filepath.Join(folder, relative)
		if !isLocal {
			i := slices.IndexFunc(others, func(other string) bool { return other != folder && filepath.Base(other) == wanted.Name })
			if i < 0 {
				continue
			}
			from = others[i]
		}
		if dependency, err := loadWithDependencies(from, others, depth+1); err == nil && slices.Contains(missingDependencies(loaded), wanted) {
			wanted.Version = dependency.Metadata.Version // Helm would not apply the dependency's condition to another version.
			loaded.AddDependency(dependency)
		}
	}
	return loaded, nil
}

// chartFiles reads a chart's folder. Helm's own loader gives up on a large file or a broken link, which a
// chart at the root of a repository often has beside it.
func chartFiles(chartFolder, below string) (files []*archive.BufferedFile) {
	const largest, deepest = 5 << 20, 12                        // The depth ends a loop of links.
	entries, _ := os.ReadDir(filepath.Join(chartFolder, below)) // What is missing shows when the chart is loaded.
	for _, entry := range entries {
		name := path.Join(below, entry.Name())
		switch info, err := os.Stat(filepath.Join(chartFolder, name)); {
		case err != nil || strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules":
		case info.IsDir() && strings.Count(name, "/") < deepest && (entry.IsDir() || strings.HasPrefix(name, "charts/") || strings.HasPrefix(name, "templates")):
			files = append(files, chartFiles(chartFolder, name)...)
		case info.Mode().IsRegular() && info.Size() <= largest:
			if data, err := os.ReadFile(filepath.Join(chartFolder, name)); err == nil { //nolint:gosec // The user names its folder.
				files = append(files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\ufeff"))})
			}
		}
	}
	return files
}

func missingDependencies(parent *chart.Chart) []*chart.Dependency {
	return slices.DeleteFunc(slices.Clone(parent.Metadata.Dependencies), func(wanted *chart.Dependency) bool {
		return wanted == nil || slices.ContainsFunc(parent.Dependencies(), func(present *chart.Chart) bool { return present.Name() == wanted.Name })
	})
}

// render does what helm template does. It goes on without a required value, a dependency that is
// missing, or a template that fails, and it does not apply the schema, which may refer to a URL.
func (r *reader) render(location string, loaded *chart.Chart) error {
	if strings.EqualFold(loaded.Metadata.Type, "library") {
		return nil
	}
	for _, missing := range missingDependencies(loaded) {
		r.sink.PassOver(filepath.Join(location, "charts", missing.Name), errors.New("this dependency is not there; run helm dependency build"))
	}
	if err := chartutil.ProcessDependencies(loaded, r.values); err != nil {
		return fmt.Errorf("its dependencies cannot be worked out (%w); correct them", err)
	}
	release := common.ReleaseOptions{Name: "release-name", Namespace: r.Namespace, Revision: 1, IsInstall: true}
	values, err := util.ToRenderValuesWithSchemaValidation(loaded, r.values, release, capabilities(), true)
	if err != nil {
		return fmt.Errorf("its values cannot be merged (%w); correct them", err)
	}
	inChart := func(template string) string {
		return filepath.Join(location, strings.TrimPrefix(template, loaded.Name()+"/"))
	}
	sources := templatesOf(loaded)
	for {
		rendered, err := engine.Engine{LintMode: true}.Render(loaded, values)
		if err == nil {
			return r.renderedTemplates(location, rendered, sources, inChart)
		}
		failed := dropFailedTemplate(loaded, err)
		if failed == "" {
			return fmt.Errorf("it does not render (%w); give it the values that it needs with --values or --set", err)
		}
		r.sink.PassOver(inChart(failed), fmt.Errorf("it does not render: %w", err))
	}
}

func (r *reader) renderedTemplates(location string, rendered, sources map[string]string, inChart func(string) string) error {
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if strings.HasSuffix(name, ".txt") {
			continue
		}
		from := Object{File: inChart(name), Rendering: location}
		if err := r.count(int64(len(rendered[name]))); err != nil {
			return err
		}
		template := outlineOf(sources[name])
		_, err := manifest.Reader{Object: func(document manifest.Document) error {
			document.Line = template.lineOf(document)
			from.Document = document
			return r.object(from)
		}}.Read(strings.NewReader(rendered[name]))
		if err := r.tolerate(from, err); err != nil {
			return err
		}
	}
	return nil
}

// capabilities adds the kinds that a cluster would report, since charts choose their apiVersion by those.
func capabilities() *common.Capabilities {
	own := common.DefaultCapabilities.Copy()
	own.KubeVersion = common.KubeVersion{Version: "v1.34.0", Major: "1", Minor: "34"}
	own.APIVersions = slices.Concat(own.APIVersions, []string{"apps/v1/Deployment", "apps/v1/StatefulSet", "policy/v1/PodDisruptionBudget"})
	return own
}

// templatesOf returns the text of a chart's templates and its dependencies', by the names that Helm gives them.
func templatesOf(loaded *chart.Chart) map[string]string {
	texts := map[string]string{}
	for _, template := range loaded.Templates {
		texts[path.Join(loaded.ChartFullPath(), template.Name)] = string(template.Data)
	}
	for _, dependency := range loaded.Dependencies() {
		maps.Copy(texts, templatesOf(dependency))
	}
	return texts
}

// dropFailedTemplate takes out the template that an error names, and returns its name, or "" if there is none.
func dropFailedTemplate(loaded *chart.Chart, failure error) string {
	for i, template := range loaded.Templates {
		name := path.Join(loaded.ChartFullPath(), template.Name)
		if !strings.HasPrefix(path.Base(name), "_") && strings.Contains(failure.Error(), name) {
			loaded.Templates = slices.Delete(loaded.Templates, i, i+1)
			return name
		}
	}
	for _, dependency := range loaded.Dependencies() {
		if name := dropFailedTemplate(dependency, failure); name != "" {
			return name
		}
	}
	return ""
}
