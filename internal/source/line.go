package source

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/internal/manifest"
)

var nameLine = regexp.MustCompile(`^\s+name: *["']?([a-z0-9.-]+)`)

// lineInSource finds a rendered object in the text that it was made from: the line with its kind, and of
// several the one before a part of its name.
func lineInSource(text string, document manifest.Document) int {
	var object metav1.PartialObjectMetadata
	_ = document.Into(&object) // Without a name, the first will do.
	first, candidate, number := 0, 0, 0
	for line := range strings.Lines(text) {
		number++
		if kind, isKind := strings.CutPrefix(line, "kind:"); isKind && strings.Contains(kind, document.Kind) {
			if candidate = number; first == 0 {
				first = number
			}
		} else if name := nameLine.FindStringSubmatch(line); name != nil && candidate > 0 {
			if strings.Contains(object.Name, name[1]) {
				return candidate
			}
			candidate = 0
		}
	}
	return max(first, 1)
}
