package cause_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
)

func TestTail(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"one\r\n\ttwo\r\n":            "one\n\ttwo",
		"\x1b[31mred\x1b[0m \x07\xff": "red ?",
		"the first line goes\nthe second stays\nand so does this one": "the second stays\nand so does this one",
		"password=" + strings.Repeat("x", 60):                         "password=***",
		strings.Repeat("é", 100) + "!":                                strings.Repeat("é", 19) + "!",
		"unable to retrieve container logs for containerd:":           "",
	} {
		NewWithT(t).Expect(cause.Tail(text, 40)).To(Equal(want))
	}
}
