package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Difference is one field of a pod template. An empty value means that it is not set.
type Difference struct {
	Path, Before, After string
}

// Differences compares two templates, field by field.
func Differences(from, to *corev1.PodTemplateSpec) (found []Difference) {
	before, after := fieldsOf(from), fieldsOf(to)
	paths := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if before[path] != after[path] && path != "metadata.labels."+appsv1.DefaultDeploymentUniqueLabelKey {
			found = append(found, Difference{Path: path, Before: before[path], After: after[path]})
		}
	}
	return found
}

// fieldsOf flattens a template into paths and values. List items are keyed by name, so that an insertion
// does not make all that follows look changed.
func fieldsOf(template *corev1.PodTemplateSpec) map[string]string {
	fields := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		object, isObject := value.(map[string]any)
		for key, field := range object {
			walk(strings.TrimPrefix(path+"."+key, "."), field)
		}
		list, _ := value.([]any)
		if isObject && len(object) > 0 {
			return
		}
		if len(list) == 0 || !isNamed(list[0]) {
			text, _ := json.Marshal(value) // It came from JSON.
			fields[path] = string(text)
			return
		}
		for _, item := range list {
			named, _ := item.(map[string]any)
			name := named["name"]
			delete(named, "name")
			walk(fmt.Sprintf("%s[%v]", path, name), item)
		}
	}
	object, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(template) // A typed object always converts.
	walk("", object)
	return fields
}

func isNamed(item any) bool {
	object, _ := item.(map[string]any)
	return object["name"] != nil
}

var credentialName = regexp.MustCompile(`(?i)pass|pwd?\b|secret|token|key|credential|dsn|auth`)

// WithoutCredentials masks, in a text, the values of a template's variables that are named like a credential. An admission
// policy that forbids such a value may well repeat it.
func WithoutCredentials(text string, template *corev1.PodTemplateSpec) string {
	const shortest = 6 // A shorter value, such as "true", may be an ordinary word of the text.
	for _, c := range (Pod{Pod: &corev1.Pod{Spec: template.Spec}}).Containers() {
		for _, variable := range c.Spec.Env {
			if len(variable.Value) >= shortest && credentialName.MatchString(variable.Name) {
				text = strings.ReplaceAll(text, variable.Value, "***")
			}
		}
	}
	return text
}
