package cause

import (
	"slices"
	"strings"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// This file keeps what a program wrote out of a cause's Summary. Masking cannot recognise every
// credential, and a Summary goes to places that many people read: Events, the controller's log and chats.

// OutputLeftOut takes the place of a program's output in a Summary.
const OutputLeftOut = "What the program wrote is left out."

// WithOutput marks sentences of a cause as a program's output, and so takes them out of its Summary.
func WithOutput(cause *v1alpha1.Cause, sentences ...string) *v1alpha1.Cause {
	// The longest goes first, because one sentence could quote another.
	for _, sentence := range slices.SortedFunc(slices.Values(sentences), func(a, b string) int { return len(b) - len(a) }) {
		if sentence != "" {
			cause.Summary = strings.ReplaceAll(cause.Summary, sentence, OutputLeftOut)
		}
	}
	for twice := OutputLeftOut + " " + OutputLeftOut; strings.Contains(cause.Summary, twice); {
		cause.Summary = strings.ReplaceAll(cause.Summary, twice, OutputLeftOut)
	}
	return cause
}

// WithLog is WithOutput for the sentence that quotes a log, and for any others.
func WithLog(cause *v1alpha1.Cause, log string, others ...string) *v1alpha1.Cause {
	cause.Log = log
	return WithOutput(cause, append(others, log)...)
}

// Prepend puts a sentence before the text of a cause.
func Prepend(cause *v1alpha1.Cause, sentence string) {
	cause.Message, cause.Summary = sentence+" "+cause.Message, sentence+" "+cause.Summary
}

// Append puts a sentence after the text of a cause.
func Append(cause *v1alpha1.Cause, sentence string) {
	cause.Message, cause.Summary = strings.TrimSpace(cause.Message+" "+sentence), strings.TrimSpace(cause.Summary+" "+sentence)
}

// Include puts the text of another cause after the text of a cause.
func Include(cause, other *v1alpha1.Cause) {
	cause.Message, cause.Summary, cause.Log = cause.Message+" "+other.Message, cause.Summary+" "+other.Summary, other.Log
}

// OfFailedUpgrade quotes the error that an operator gives for a Helm upgrade. owner is its custom resource, as in Store/shop.
func OfFailedUpgrade(owner, said string) *v1alpha1.Cause {
	output := "It is " + quoteProgram(said, longestText) + "."
	return WithOutput(New(v1alpha1.CauseUpgradeFailed, owner, "Correct "+owner, "The status of "+owner+" has an error.", output), output)
}
