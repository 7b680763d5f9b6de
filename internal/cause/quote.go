package cause

import (
	"regexp"
	"strings"
	"unicode"
)

// This file makes text from a cluster fit to repeat.

const (
	mask        = "***"
	longestText = 600
)

// What changes while a cause stays the same: generated names, IDs, and counts of nodes.
var (
	eventPrefix = regexp.MustCompile(`^\(combined from similar events\): |^Error( creating)?: |rpc error: code = \w+ desc = `)
	podPrefix   = regexp.MustCompile(`(?i)^(create|delete) Pod \S+ in StatefulSet \S+ failed error: |[Pp]ods? "[^"]*" is `)
	runtimeID   = regexp.MustCompile(`\\?"?\b[0-9a-f]{64}\b\\?"?`)
)

// What looks like a credential. The first group of each is kept.
var (
	namedSecret = regexp.MustCompile(
		`(?i)((?:pass(?:word|wd|phrase)?|pwd|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|credentials?|signature|sig)[\w-]*\\?["']?\s*(?:=>?|:)\s*)` +
			`(?:\\?"[^"]*"|'[^']*'|[^\s,;&"']+)`)
	secretFlag    = regexp.MustCompile(`(?i)(--?[\w-]*(?:password|secret|token|key)\s+)[^\s-]\S*`)
	authorization = regexp.MustCompile(`(?i)(\b(?:bearer|basic)\s+)[\w+/=.~-]{8,}`)
	urlPassword   = regexp.MustCompile(`(\w://[^\s/:@]*:|\b[\w.-]+:)[^\s/@]+(@(?:[\w.-]+[:/(]|[\w-]+\.))`)
	urlUser       = regexp.MustCompile(`(\w://[^\s/:@]*:)[^\s@]+(@)`)
	knownToken    = regexp.MustCompile(`()\b(?:eyJ[\w-]+\.[\w.-]+|(?:AKIA|ASIA)[0-9A-Z]{16}|(?:gh[pousr]_|glpat-|xox[abprs]-|sk[-_])[\w-]{16,})`)
	longToken     = regexp.MustCompile(`[A-Za-z0-9+]{32,}[A-Za-z0-9+/]*={0,2}`)
)

// Quote returns a message of Kubernetes in quotation marks, without what changes from one try to the next.
func Quote(message string) string {
	message = message[:min(len(message), 4*longestText)]
	message = podPrefix.ReplaceAllString(eventPrefix.ReplaceAllString(message, ""), "")
	message = runtimeID.ReplaceAllString(urlUser.ReplaceAllString(message, "${1}"+mask+"${2}"), "...")
	return quoted(message, longestText)
}

// quoteProgram is Quote for what a program wrote, which may hold a credential.
func quoteProgram(text string, limit int) string {
	text = text[:min(len(text), 16*limit)]
	for _, secret := range []*regexp.Regexp{authorization, urlUser, urlPassword, namedSecret, secretFlag, knownToken} {
		text = secret.ReplaceAllString(text, "${1}"+mask+"${2}")
	}
	return quoted(longToken.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsAny(word, "0123456789") { // A long name in camel case is no token.
			return mask
		}
		return word
	}), limit)
}

func quoted(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }), " ")
	// Backticks mark the commands in a message, so quoted text must not bring its own.
	if text = strings.ReplaceAll(strings.TrimRight(text, ". "), "`", "'"); len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return `"` + text + `"`
}
