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

var (
	switchedOn  = regexp.MustCompile(`(?i)^(true|yes|on|1|always)$`)
	switchedOff = regexp.MustCompile(`(?i)^(false|no|off|0|never|none|)$`)
	// overwrites matches the name of a switch, or the value of a mode, that has a program replace its data when it starts.
	overwrites = regexp.MustCompile(`(?i)(^|[-_.])(restore|reset|wipe|purge|drop|seed|recreate|reinit(ialize)?|force[-_]new[-_]cluster)($|[-_.])`)
	// createsSchema matches the setting with which Hibernate drops and creates its tables.
	createsSchema = regexp.MustCompile(`(?i)ddl.auto=create`)
	// diagnostics matches the name of a setting that only changes what a program reports.
	diagnostics = regexp.MustCompile(`(?i)(^|[-_.])(log(s|ging|level)?|debug|verbose|verbosity|v|trace|tracing|otel|metrics|pprof|profiling)($|[-_.])`)
)

// OneOffSetting names a setting of a revision that may have been meant for one start only, because the next revision has withdrawn it.
// For a container with stored data, that is any setting which was dropped or switched off. For other containers, the setting must also
// be named like a restore or a reset.
func (s Snapshot) OneOffSetting(old, next Pod) (name string, found bool) {
	kept, keptInEffect := map[setting]bool{}, map[string]bool{}
	for _, c := range next.Containers() {
		for _, now := range s.settingsOf(next, c) {
			kept[setting{name: now.name, value: now.value}] = true
			keptInEffect[now.name] = keptInEffect[now.name] || !switchedOff.MatchString(now.value)
		}
	}
	for _, c := range old.Containers() {
		for _, was := range s.settingsOf(old, c) {
			if kept[setting{name: was.name, value: was.value}] || switchedOff.MatchString(was.value) || diagnostics.MatchString(was.name) {
				continue
			}
			isSwitch, withdrawn := switchedOn.MatchString(was.value), !keptInEffect[was.name]
			if overwrites.MatchString(was.name) && isSwitch || createsSchema.MatchString(was.String()) ||
				old.WritesStoredData(c) && (withdrawn && (isSwitch || !was.inFile) || overwrites.MatchString(was.value)) {
				return was.name, true
			}
		}
	}
	return "", false
}
