package rollout

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// This file recognises the containers and Jobs that may migrate a database outside the pod.

// migrationWords matches what people call a migration, and the names of the common tools.
var migrationWords = regexp.MustCompile(`(?i)migrat|schema|flyway|liquibase|alembic|dbmate|sqitch|` +
	`\b(db|database)[-_: ]?(init|setup|upgrade|update|sync|prepare|push)|(init|setup|upgrade|update|sync)[-_]?(db|database)\b`)

// NamesAMigration reports whether one of some names or commands speaks of a migration.
func NamesAMigration(texts ...string) bool {
	return slices.ContainsFunc(texts, migrationWords.MatchString)
}

// firstCommands matches all of a shell script but its last command, which starts the program.
var firstCommands = regexp.MustCompile(`(?s)^.*(&&|;|\n)\s*\S`)

// RunsAMigration reports whether a container's name, image or command speaks of a migration.
func (c Container) RunsAMigration() bool {
	return NamesAMigration(slices.Concat([]string{c.Spec.Name, c.Spec.Image}, c.Spec.Command, c.Spec.Args)...)
}

// migrationSwitch matches a variable or a line of a file, with its value, that tells an image's entrypoint to migrate.
var migrationSwitch = regexp.MustCompile(`(?i)^(\w[\w.-]*)?(migrat[\w.-]*|orm_synchronize)=(true|yes|on|1|auto)$|ddl.auto=(update|create)`)

// MigratesAtItsStart reports whether one of a pod's containers runs a migration in its postStart hook, or before its program.
func (s Snapshot) MigratesAtItsStart(p Pod, c Container) bool {
	if slices.ContainsFunc(s.settingsOf(p, c), func(given setting) bool { return migrationSwitch.MatchString(given.String()) }) {
		return true
	}
	if hook := c.PostStart(); hook != nil && hook.Exec != nil && NamesAMigration(hook.Exec.Command...) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(c.Spec.Command, c.Spec.Args), func(script string) bool { return NamesAMigration(firstCommands.FindString(script)) })
}

// MayMigrateElsewhere reports whether one of a pod's containers may change a database that is not in the pod's volumes, without
// waiting for a lock. An init container also counts if it is only given credentials.
func (s Snapshot) MayMigrateElsewhere(p Pod, c Container) bool {
	if !c.OneShot {
		return s.MigratesAtItsStart(p, c) || c.Spec.Name != p.mainContainer().Spec.Name && NamesAMigration(c.Spec.Name)
	}
	return c.RunsAMigration() ||
		slices.ContainsFunc(c.Spec.EnvFrom, func(source corev1.EnvFromSource) bool { return source.SecretRef != nil }) ||
		slices.ContainsFunc(c.Spec.Env, func(variable corev1.EnvVar) bool {
			return variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil
		})
}

// ApplicationLabel returns the label that the pod shares with the other pods of its release, or an empty set.
func (p Pod) ApplicationLabel() labels.Set {
	for _, key := range []string{"app.kubernetes.io/instance", "app.kubernetes.io/part-of", "release"} {
		if p.Labels[key] != "" {
			return labels.Set{key: p.Labels[key]}
		}
	}
	return nil
}

// SharesAnApplicationWith reports whether two pods run the same program, or have the label of the same release.
func (p Pod) SharesAnApplicationWith(other Pod) bool {
	label := other.ApplicationLabel()
	return p.RunsTheProgramOf(other) || len(label) > 0 && labels.ValidatedSetSelector(label).Matches(labels.Set(p.Labels))
}

// HasStartedWellSince reports whether the pod is Ready, with a main container that started after a time.
func (p Pod) HasStartedWellSince(since time.Time) bool {
	running := p.mainContainer().State.Running
	return p.Ready() && running != nil && running.StartedAt.After(since)
}

// cronJobSuffix matches the time, in minutes since 1970, that a CronJob adds to the names of its Jobs.
var cronJobSuffix = regexp.MustCompile(`-\d{8}$`)

// IsScheduledJob reports whether a Job's name shows that a CronJob created it.
func IsScheduledJob(name string) bool { return cronJobSuffix.MatchString(name) }
