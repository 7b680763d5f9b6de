package change

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// This file describes the fields in which two templates differ.

// restartedAt is all that kubectl rollout restart changes, so it explains no failure.
const restartedAt = "metadata.annotations.kubectl.kubernetes.io/restartedAt"

// Fields returns the fields in which a workload's latest template differs from one of its revisions.
func Fields(since rollout.Revision, workload rollout.Workload) []rollout.Difference {
	return slices.DeleteFunc(rollout.Differences(since.Template, workload.Template()), func(d rollout.Difference) bool {
		return d.Path == restartedAt || d.Before+d.After == "{}" // An empty object got its first field, which is listed separately.
	})
}

// FieldsOfPod returns the fields in which a pod's template differs from a working template. known is false if no working template is known.
func FieldsOfPod(snapshot rollout.Snapshot, pod rollout.Pod, now time.Time) (fields []rollout.Difference, known bool) {
	if snapshot.Workload == nil || !snapshot.Read.Has(rollout.InputWholeObjects) || pod.Revision != snapshot.Workload.TargetRevision() || pod.Revision == "" {
		return nil, false
	}
	if slices.ContainsFunc(snapshot.TargetPods(), func(other rollout.Pod) bool { return other.Health(now).State == rollout.Working }) {
		return nil, true
	}
	working, known := LastWorking(snapshot, now)
	if !known {
		return nil, false
	}
	return Fields(working, snapshot.Workload), true
}

// public matches the fields whose values cannot hold a secret. It leaves out variables, arguments, annotations, and the paths and headers of probes.
var public = regexp.MustCompile(`\]\.(image|imagePullPolicy|resources\.(limits|requests)\..+|ports\[[^]]*\]\.\w+|securityContext\..+|` +
	`\w+Probe\.(\w+\.port|\w+Seconds|\w+Threshold)|.*(Ref|configMap)\.(name|key)|.*\.(secretName|claimName))$|` +
	`^spec\.(nodeSelector\..+|serviceAccountName|priorityClassName|runtimeClassName|securityContext\..+)$`)

// Describe formats one field, as in "containers[app].resources.limits.memory: 300Mi -> 40Mi". A value that could be a secret is left out.
func Describe(d rollout.Difference) string {
	path := fmt.Sprintf("%.200s", strings.TrimPrefix(d.Path, "spec."))
	if !public.MatchString(d.Path) || strings.Contains(d.Path, ".env[") && !strings.Contains(d.Path, "].valueFrom.") {
		return path
	}
	return path + ": " + shown(d.Before) + " -> " + shown(d.After)
}

// checksum matches the annotations with which charts restart pods when a ConfigMap or Secret changes.
var checksum = regexp.MustCompile(`(?i)^metadata\.annotations\..*(checksum|hash|sha256)`)

// IsChecksum reports whether a field is such an annotation.
func IsChecksum(field rollout.Difference) bool { return checksum.MatchString(field.Path) }

// DescribeAll formats some fields, and prefers the fields of the pod's spec. A checksum is left out if the object behind it is named already.
func DescribeAll(fields []rollout.Difference, objectsAreNamed bool) (texts []string) {
	var metadata []string
	for _, field := range fields {
		switch {
		case checksum.MatchString(field.Path) && objectsAreNamed:
		case checksum.MatchString(field.Path):
			texts = append(texts, fmt.Sprintf("the ConfigMap or Secret behind the annotation %.200s", strings.TrimPrefix(field.Path, "metadata.annotations.")))
		case strings.HasPrefix(field.Path, "metadata."):
			metadata = append(metadata, Describe(field))
		default:
			texts = append(texts, Describe(field))
		}
	}
	// Every chart's labels change with its version, so they are listed only if nothing else has changed.
	if len(texts) == 0 && !objectsAreNamed {
		return metadata
	}
	return texts
}

// Tell describes a changed field in a sentence. It returns "" for a field that has no usual name.
func Tell(d rollout.Difference) string {
	for _, known := range [][2]string{
		{`\]\.image$`, "the image"},
		{`\.resources\.limits\.([\w./-]+)$`, "the ${1} limit"},
		{`\.resources\.requests\.([\w./-]+)$`, "the ${1} request"},
		{`\.(\w+)Probe\.\w+\.port$`, "the ${1} probe's port"},
		{`\.(\w+)Probe\.(\w+(?:Seconds|Threshold))$`, "the ${1} probe's ${2}"},
		{`^spec\.nodeSelector\.(.+)$`, "the node selector ${1}"},
		{`^spec\.(serviceAccountName|priorityClassName|runtimeClassName)$`, "${1}"},
	} {
		path := regexp.MustCompile(known[0])
		groups := path.FindStringSubmatchIndex(d.Path)
		if groups == nil {
			continue
		}
		switch field := string(path.ExpandString(nil, known[1], d.Path, groups)); {
		case field == "the image" && d.Before != "": // The cause names the new image.
			return fmt.Sprintf("This release replaced the image %s.", shown(d.Before))
		case d.Before == "":
			return fmt.Sprintf("This release set %.200s to %s.", field, shown(d.After))
		case d.After == "":
			return fmt.Sprintf("This release removed %.200s, which was %s.", field, shown(d.Before))
		default:
			return fmt.Sprintf("This release changed %.200s from %s to %s.", field, shown(d.Before), shown(d.After))
		}
	}
	return ""
}

func shown(value string) string {
	return fmt.Sprintf("%.140s", cmp.Or(rollout.ShownImage(strings.Trim(value, `"`)), "(not set)"))
}
