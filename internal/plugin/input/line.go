package input

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/plugin/manifest"
)

var nameLine = regexp.MustCompile(`^\s+name: *["']?([a-z0-9.-]+)`)

// outline has, for each kind, where a template or a kustomization's resource defines one.
type outline map[string][]definition

type definition struct {
	line int
	// name is as much of the name as is written out.
	name string
}

func outlineOf(text string) outline {
	found, number, open := outline{}, 0, ""
	for line := range strings.Lines(text) {
		number++
		if value, isKind := strings.CutPrefix(line, "kind:"); isKind {
			open = strings.Trim(value, " \t\r\n\"'")
			found[open] = append(found[open], definition{line: number})
		} else if open != "" {
			if name := nameLine.FindStringSubmatch(line); name != nil {
				found[open][len(found[open])-1].name, open = name[1], ""
			}
		}
	}
	return found
}

// lineOf returns the line with a rendered object's kind: of several, the one with the longest part of its name.
func (o outline) lineOf(document manifest.Document) int {
	candidates := o[document.Kind]
	if len(candidates) == 0 {
		return 1
	}
	var object metav1.PartialObjectMetadata
	if len(candidates) > 1 {
		_ = document.Into(&object) // Without a name, the first will do.
	}
	best := definition{line: candidates[0].line}
	for _, candidate := range candidates {
		if len(candidate.name) > len(best.name) && strings.Contains(object.Name, candidate.name) {
			best = candidate
		}
	}
	return best.line
}
