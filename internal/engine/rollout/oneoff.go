package rollout

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// This file finds the parts of a revision that may have been meant for one start only, such as a restore. The sign of such a
// part is that the next revision has withdrawn it. Starting the earlier revision again could overwrite the data.

var (
	switchedOn = regexp.MustCompile(`(?i)^(true|yes|on|1|always)$`)
	// overwrites matches the name of a switch, or the value of a mode, that has a program replace its data when it starts.
	overwrites = regexp.MustCompile(`(?i)(^|[-_.])(restore|reset|wipe|purge|drop|seed|recreate|reinit(ialize)?|force[-_]new[-_]cluster)($|[-_.])`)
	// createsSchema matches the setting with which Hibernate drops and creates its tables.
	createsSchema = regexp.MustCompile(`(?i)ddl.auto=create`)
	// diagnostics matches the name of a setting that only changes what a program reports.
	diagnostics = regexp.MustCompile(`(?i)(^|[-_.])(log(s|ging|level)?|debug|verbose|verbosity|v|trace|tracing|` +
		`otel|metrics|pprof|profiling|release|commit)($|[-_.])`)
)

// OverwritingSetting names a setting that is named like a restore or a reset, and that the next revision has withdrawn.
func (s Snapshot) OverwritingSetting(old, next Pod) (name string, found bool) {
	kept := s.allSettingsOf(next)
	for was := range s.allSettingsOf(old) {
		overwriting := overwrites.MatchString(was.name) && switchedOn.MatchString(was.value) || createsSchema.MatchString(was.String())
		if overwriting && !kept[was] && !diagnostics.MatchString(was.name) && (!found || was.name < name) {
			name, found = was.name, true
		}
	}
	return name, found
}

// OneOffSetting is OverwritingSetting, and also names any other setting in which the containers with stored data differ. The old
// value may have been meant for one start only, and a program may save the new value among its data.
func (s Snapshot) OneOffSetting(old, next Pod) (name string, found bool) {
	if name, found := s.OverwritingSetting(old, next); found {
		return name, true
	}
	before, after := s.allSettingsOf(old), s.allSettingsOf(next)
	for _, given := range slices.Concat(s.settingsBesideData(old), s.settingsBesideData(next)) {
		if !before[given.anywhere()] || !after[given.anywhere()] {
			return given.name, true
		}
	}
	return "", false
}

// anywhere returns the setting without the place where it was found, for comparisons.
func (s setting) anywhere() setting { return setting{name: s.name, value: s.value} }

func (s Snapshot) allSettingsOf(p Pod) map[setting]bool {
	all := map[setting]bool{}
	for _, c := range p.Containers() {
		for _, given := range s.settingsOf(p, c) {
			all[given.anywhere()] = true
		}
	}
	return all
}

// settingsBesideData returns the settings of the containers that can write to stored data, except those for logs, metrics and the release's name.
func (s Snapshot) settingsBesideData(p Pod) (settings []setting) {
	for _, c := range p.Containers() {
		if p.WritesStoredData(c) {
			settings = append(settings, s.settingsOf(p, c)...)
		}
	}
	return slices.DeleteFunc(settings, func(given setting) bool { return diagnostics.MatchString(given.name) })
}

// DroppedStep describes an init container or a postStart hook that can write to stored data, and that the next revision lacks.
func (p Pod) DroppedStep(next Pod) (step string, found bool) {
	for _, c := range p.Containers() {
		switch same, kept := next.containerCalled(c.Spec.Name); {
		case !p.WritesStoredData(c):
		case c.OneShot && !kept:
			return "init container " + c.Spec.Name, true
		case kept && c.PostStart() != nil && same.PostStart() == nil:
			return "a postStart hook in container " + c.Spec.Name, true
		}
	}
	return "", false
}

// OtherStart names a container that can write to stored data, and whose program, script, postStart hook or folder of that
// data differs in the next revision.
func (p Pod) OtherStart(next Pod) (name string, found bool) {
	for _, c := range p.Containers() {
		same, kept := next.containerCalled(c.Spec.Name)
		if kept && p.WritesStoredData(c) &&
			(!slices.Equal(programOf(&c.Spec), programOf(&same.Spec)) || !equality.Semantic.DeepEqual(c.PostStart(), same.PostStart()) || p.movesData(c, same)) {
			return c.Spec.Name, true
		}
	}
	return "", false
}

// movesData reports whether the next revision's container mounts another folder of a store than the pod's container does.
func (p Pod) movesData(c, next Container) bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(volume corev1.Volume) bool {
		return StoreOf(&volume) != "" && slices.ContainsFunc(c.mountsOf(volume.Name), func(was corev1.VolumeMount) bool {
			return takesData(was) && !slices.ContainsFunc(next.mountsOf(volume.Name), func(now corev1.VolumeMount) bool {
				return now.SubPath == was.SubPath && now.SubPathExpr == was.SubPathExpr
			})
		})
	})
}

// PostStart returns the container's postStart hook, or nil.
func (c Container) PostStart() *corev1.LifecycleHandler {
	return ptr.Deref(c.Spec.Lifecycle, corev1.Lifecycle{}).PostStart
}

func (p Pod) containerCalled(name string) (Container, bool) {
	for _, c := range p.Containers() {
		if c.Spec.Name == name {
			return c, true
		}
	}
	return Container{}, false
}
