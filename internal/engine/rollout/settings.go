package rollout

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file reads what a container is told to do: its flags, its variables, and its ConfigMaps.

// setting is a flag, a variable, or a line of a configuration file.
type setting struct {
	name, value string
	// inFile is true for a line of a file. Only a part of a file's lines can be read as settings.
	inFile bool
}

func (s setting) String() string { return s.name + "=" + s.value }

var (
	// flagSetting matches a flag, and its value if that follows an equals sign.
	flagSetting = regexp.MustCompile(`^(--?[a-zA-Z][\w.-]*)(?:=(.*))?$`)
	// lineSetting matches a line of a YAML, TOML, JSON, properties or shell file that gives a name one word as its value.
	lineSetting = regexp.MustCompile(`(?m)^[ \t]*(?:export )?"?([a-zA-Z][\w.-]*)"?[ \t]*[:=][ \t]*["']?([\w-]+)["',]*[ \t\r]*(?:#.*)?$`)
)

// settingsOf returns the settings of one of a pod's containers. It leaves out Secrets, and ConfigMaps that were not read.
func (s Snapshot) settingsOf(p Pod, c Container) (settings []setting) {
	for _, word := range slices.Concat(c.Spec.Command, c.Spec.Args) {
		switch match := flagSetting.FindStringSubmatch(word); {
		case match != nil && strings.Contains(word, "="):
			settings = append(settings, setting{name: match[1], value: match[2]})
		case match != nil, overwrites.MatchString(word) && !strings.ContainsAny(word, " /="): // A switch, or a subcommand such as restore.
			settings = append(settings, setting{name: word, value: "true"})
		}
	}
	for _, variable := range c.Spec.Env {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			variable.Value = s.configData(from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key]
		}
		settings = append(settings, setting{name: variable.Name, value: variable.Value})
	}
	for _, source := range c.Spec.EnvFrom {
		if source.ConfigMapRef != nil {
			data := s.configData(source.ConfigMapRef.Name)
			for _, key := range slices.Sorted(maps.Keys(data)) {
				settings = append(settings, setting{name: source.Prefix + key, value: data[key]})
			}
		}
	}
	for _, file := range s.configFilesOf(p, c) {
		for _, match := range lineSetting.FindAllStringSubmatch(file, -1) {
			settings = append(settings, setting{name: match[1], value: match[2], inFile: true})
		}
	}
	return settings
}

// configFilesOf returns the contents of the files that a container mounts from ConfigMaps.
func (s Snapshot) configFilesOf(p Pod, c Container) (files []string) {
	for _, use := range p.ConfigOf(Container{Spec: corev1.Container{VolumeMounts: c.Spec.VolumeMounts}}) {
		data := s.configData(use.Name)
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if use.Kind == KindConfigMap && (use.Key == "" || use.Key == key) {
				files = append(files, data[key])
			}
		}
	}
	return files
}

func (s Snapshot) configData(name string) map[string]string {
	if configMap, read := s.Config[Reference{Kind: KindConfigMap, Name: name}].Object.(*corev1.ConfigMap); read {
		return configMap.Data
	}
	return nil
}
