package cause

import (
	"regexp"
	"strings"
)

const mask = "***"

// What looks like a credential. The groups of each are kept.
var (
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)|(?:[A-Za-z0-9+/=]{16,}\r?\n)+-----END [A-Z ]*-----`)
	header     = regexp.MustCompile(`(?i)(\bauthorization["']?\s*[:=]\s*["'\[]?\w+ |\bcookie["']?\s*:\s*)\S+`)
	bearer     = regexp.MustCompile(`(?i)(\bbearer\s+)[\w+/=.~-]{8,}`)
	urlUser    = regexp.MustCompile(`(\w://[^\s/:@]*:)[^\s"']+(@)`)
	dsnUser    = regexp.MustCompile(`(\b[\w.-]+:)[^\s/@]+(@(?:[\w.-]+[:/(]|[\w-]+\.))`)
	// urlToken matches a URL whose user is a key, as in a Sentry DSN. It leaves out an image with its digest.
	urlToken = regexp.MustCompile(`(https?://)[^\s/:@]+(@(?:[^s]|s[^h]|sh[^a]))`)
	// hookPath matches the address of a chat's incoming webhook, whose path is the credential.
	hookPath = regexp.MustCompile(`(https?://(?:hooks\.[^\s/]+|[^\s"']*?/(?i:(?:incoming)?webhook(?:s|b2)?))/)[^\s"']{16,}`)
	// oracleUser matches user/password@host. It leaves out an image with its digest, and a Go module with its version.
	oracleUser = regexp.MustCompile(`((?:^|[\s"':=])\w+/)[^\s/@]+(@(?://|[^sv\s]|s[^h]|sh[^a]|v[^0-9]))`)
	secretFlag = regexp.MustCompile(`(?i)((?:^|[\s"'\[])--?[\w-]*(?:pass|password|passwd|pwd|secret|token|key|auth)` +
		`(?:\s+|\\?",\s*\\?"))(?:"[^"]*"|'[^']*'|[^\s-]\S*)`)
	// shortFlag matches the flags of the usual clients, such as mysql -pSECRET, redis-cli -a SECRET and curl -u user:SECRET.
	shortFlag = regexp.MustCompile(`(\b(?:mysql|mariadb|mongo|sqlcmd|sshpass|cqlsh|login)\w*\b.*?\s-[pP]\s*|\b(?:redis|valkey)-cli\b.*?\s-a\s*|` +
		`\s(?:-u|--user|--login|--credentials?)[\s=]*["']?[^\s:]+:)(?:"[^"]*"|'[^']*'|[^\s"']+)`)
	// statement matches SQL, and the commands and settings of Redis.
	statement = regexp.MustCompile(`((?i:\bidentified (?:with \w+ )?by|\brequirepass|\bmasterauth)\s+|\bAUTH\s+)(?:"[^"]*"|'[^']*'|\S+)`)
	element   = regexp.MustCompile(`(?i)(<[\w:-]*(?:password|passwd|secret|token|key)[\w-]*>)[^<]*(</)`)
	// inProse matches a value that follows its name in a sentence. A plain word there is just the next word.
	inProse = regexp.MustCompile(`(?i)(\b(?:password|passwd|passphrase|token|api[ _-]?key)\s+(?:(?:is|was|of)\s+)?)` +
		`(?:\\?"[^"]*"|'[^']*'|\[[^\]]*\]|[^\s(]*[0-9!#$%*+@^_~][^\s,;]*)`)
	knownToken = regexp.MustCompile(`\b(?:eyJ[\w-]+\.[\w.-]+|(?:AKIA|ASIA)[0-9A-Z]{16}|(?:gh[pousr]_|glpat-|xox[abprs]-|sk[-_])[\w-]{16,})`)

	namedSecret = regexp.MustCompile(
		`(?i)((?:(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|private)[_-]?key|credentials?|signature)[\w-]*|\bsig|(?:\b|_)pw)\\?["']?\s*(?:=>?|:)\s*)` +
			`(\\"[^"]*"?|"(?:\\.|[^"\\])*"?|'[^']*'?|[^\s,;&"']+)`)
	// errorWord matches the start of an error, which also follows a colon.
	errorWord = regexp.MustCompile(`^(no|not|is|permission|failed|cannot|unable|invalid|unexpected|expired|missing|context|dial|open|read|error|secrets?)$`)
	// word matches any word that is long enough for a password, and digitGroup tells a random one from a name.
	word       = regexp.MustCompile(`\b[A-Za-z0-9]{8,}\b`)
	digitGroup = regexp.MustCompile(`[0-9]+`)
	longToken  = regexp.MustCompile(`[A-Za-z0-9+]{32,}[A-Za-z0-9+/]*={0,2}`)
)

// masked hides what looks like a credential. It cannot know them all.
func masked(text string) string {
	for _, secret := range []*regexp.Regexp{
		privateKey, header, bearer, urlUser, urlToken, hookPath, dsnUser, oracleUser, secretFlag, shortFlag, statement, element, inProse, knownToken,
	} {
		text = secret.ReplaceAllString(text, "${1}"+mask+"${2}")
	}
	text = namedSecret.ReplaceAllStringFunc(text, func(pair string) string {
		if parts := namedSecret.FindStringSubmatch(pair); !strings.HasSuffix(parts[1], ": ") || !errorWord.MatchString(parts[2]) {
			return parts[1] + mask
		}
		return pair
	})
	text = word.ReplaceAllStringFunc(text, func(found string) string {
		if mixedCase := found != strings.ToLower(found) && found != strings.ToUpper(found); mixedCase && len(digitGroup.FindAllString(found, 2)) == 2 {
			return mask
		}
		return found
	})
	return longToken.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsAny(word, "0123456789") { // A long name in camel case is no token.
			return mask
		}
		return word
	})
}
