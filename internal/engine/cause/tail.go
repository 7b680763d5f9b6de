package cause

import (
	"strings"
	"unicode"
)

// Tail returns the last lines of what a program wrote, in at most limit bytes. It masks what looks like a
// credential, and keeps no control character but line breaks and tabs.
func Tail(text string, limit int) string {
	if noLog.MatchString(text) {
		return ""
	}
	// Masking comes before the cut, which could part a secret from the word that gives it away.
	text = strings.TrimRight(strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return -1
	}, Masked(strings.ToValidUTF8(text, "?"))), " \t\n")
	if len(text) <= limit {
		return text
	}
	text = strings.ToValidUTF8(text[len(text)-limit:], "")
	if _, wholeLines, found := strings.Cut(text, "\n"); found && len(wholeLines) > limit/2 {
		return wholeLines
	}
	return text
}

// Masked returns text without colours, and without what looks like a credential.
func Masked(text string) string { return masked(colour.ReplaceAllString(text, "")) }
