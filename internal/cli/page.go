package cli

import (
	"regexp"
	"strings"
)

// page is a document for a terminal, or in Markdown. Every text may have words from the cluster in it.
type page interface {
	heading(level int, text string)
	item(label, text string)
	text(text string)
	// verbatim keeps the lines of a text.
	verbatim(text string)
}

type terminalPage struct{ out *printer }

func (p terminalPage) heading(level int, text string) {
	if level > 1 {
		p.out.line(plain, "")
	}
	p.out.line(bold, text)
}

func (p terminalPage) item(label, text string) {
	const labelWidth = 10
	p.out.paragraph("  "+label+strings.Repeat(" ", max(labelWidth-len(label), 1)+1), text)
}

func (p terminalPage) text(text string) { p.out.paragraph("  ", text) }

func (p terminalPage) verbatim(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		p.out.line(plain, "    "+line)
	}
}

type markdownPage struct{ out *printer }

func (p markdownPage) heading(level int, text string) {
	if level > 1 {
		p.out.line(plain, "")
	}
	p.out.line(plain, strings.Repeat("#", level)+" "+inert(text))
	p.out.line(plain, "")
}

func (p markdownPage) item(label, text string) { p.out.line(plain, "- **"+label+"**: "+inert(text)) }

func (p markdownPage) text(text string) {
	p.out.line(plain, "")
	p.out.line(plain, inert(text))
}

func (p markdownPage) verbatim(text string) {
	fence := max("```", delimiterFor(text))
	p.out.line(plain, "")
	p.out.line(plain, fence+"text")
	for line := range strings.SplitSeq(text, "\n") {
		p.out.line(plain, line)
	}
	p.out.line(plain, fence)
}

var (
	// active matches what Markdown, or a site that renders it, could make into markup, a link or a mention.
	active    = regexp.MustCompile(`(?i)[^\pL\pN.,:;()'"/%=+?-]|://|www\.|:\w+:`)
	backticks = regexp.MustCompile("`+")
)

// inert puts each word that could be more than text into a code span. An escape would not stop a mention.
func inert(text string) string {
	words := strings.Fields(sanitize(text))
	for i, word := range words {
		switch delimiter := delimiterFor(word); {
		case len(delimiter) > 1:
			words[i] = delimiter + " " + word + " " + delimiter
		case active.MatchString(word):
			words[i] = delimiter + word + delimiter
		}
	}
	return strings.Join(words, " ")
}

// delimiterFor returns more backticks than a text has in a row.
func delimiterFor(text string) string {
	longest := ""
	for _, run := range backticks.FindAllString(text, -1) {
		longest = max(longest, run)
	}
	return longest + "`"
}
