package cause_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
)

func TestLastLines(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		log  string
		want []string
	}{
		"empty":           {"\n \n", nil},
		"rotated away":    {"unable to retrieve container logs for containerd://0a1b", nil},
		"the last three":  {"a\nb\r\n\nc\nd", []string{"b", "c", "d"}},
		"telling lines":   {"a\nERROR no disk\nb\nc\nbye\n", []string{"ERROR no disk", "bye"}},
		"the last errors": {"error a\nerror b\nerror c\nerror d\n", []string{"error b", "error c", "error d"}},
		"a repeated line": {"2026-03-01T12:00:00Z failed\n2026/03/01 12:00:01 failed\n", []string{"failed"}},
		"a klog error":    {"E0301 12:00:00.000001       1 main.go:9] no lease\na\nb\n", []string{"main.go:9] no lease", "b"}},
		"colours":         {"\x1b[?25l\x1b[1;31mfatal\x1b[0m: no disk\n", []string{"fatal: no disk"}},
		"a Go stack trace": {
			"panic: no disk\n\ngoroutine 1 [running]:\nmain.(*T).fail(0xc000, {0x1, 0x2})\n\t/src/main.go:12 +0x1d\nmain.main()\n\t/src/main.go:5\nexit status 2\n",
			[]string{"panic: no disk"},
		},
		"a Java stack trace": {
			"java.lang.IllegalStateException: no db\n\tat a.B.fail(B.java:1)\nCaused by: java.net.ConnectException\n\tat a.C.d(C.java:2)\n\t... 3 more\n",
			[]string{"java.lang.IllegalStateException: no db", "Caused by: java.net.ConnectException"},
		},
		"a Python stack trace": {
			"Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    fail()\n    ~~~~^^\n" +
				"  File \"a.py\", line 9, in fail\n    raise KeyError(name)\nKeyError: 'DB'\n",
			[]string{"KeyError: 'DB'"},
		},
		"a Node.js stack trace": {"Error: no db\n    at fail (/app/a.js:1:2)\n    at node:internal/main:3:4\n", []string{"Error: no db"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			NewWithT(t).Expect(cause.LastLines(tc.log)).To(Equal(tc.want))
		})
	}
}

func TestQuoteLog(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		lines []string
		want  string
	}{
		"no lines":           {nil, ""},
		"two lines":          {[]string{"a.", "b"}, `Its log has "a", then "b".`},
		"control characters": {[]string{"a\x00\a\tb\r\u202ec"}, `Its log has "a b c".`},
		"colours":            {[]string{"\x1b[31ma\x1b[0m"}, `Its log has "a".`},
		"invalid UTF-8":      {[]string{"a\xff\xfeb"}, `Its log has "a b".`},
		"backticks":          {[]string{"run `make`"}, `Its log has "run 'make'".`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			NewWithT(t).Expect(cause.QuoteLog(tc.lines)).To(Equal(tc.want))
		})
	}
}

func TestQuoteIsBounded(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"error ", "x", "é", "語"} {
		t.Run(word, func(t *testing.T) {
			t.Parallel()
			g, line := NewWithT(t), strings.Repeat(word, 5000)+"\n"
			quote := cause.QuoteLog(cause.LastLines("a" + line + "b" + line + "c" + line + "d" + line))
			g.Expect(len(quote)).To(BeNumerically("<", 1000))
			g.Expect(quote).To(And(Satisfy(utf8.ValidString), ContainSubstring(" ... ")))
		})
	}
}

func TestCredentialsAreMasked(t *testing.T) {
	t.Parallel()
	const begin, end, body = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----", "MIIEow/hunter2/AKCAQEA"
	for name, log := range map[string]string{
		"a short name":               "java -Ddb.pw=hunter2",
		"a Slack hook":               "Post https://hooks.chat.invalid/services/T01/B02/hunter2 failed",
		"a Discord hook":             "Post https://chat.invalid/api/webhooks/1234567890/hunter2 failed",
		"a key as the user":          "https://hunter2@sentry.invalid/1",
		"a login flag":               "exec: /bin/tool --login admin:hunter2",
		"a random word":              "login as admin/Zq7hunter2x failed",
		"a pair":                     "host=db password=hunter2 user=app",
		"a variable":                 "AWS_SECRET_ACCESS_KEY=hunter2",
		"YAML":                       "password: hunter2",
		"a quoted value":             "password='a hunter2'",
		"a quote that is cut off":    `password="a hunter2`,
		"JSON":                       `{"user":"app","apiKey": "a hunter2"}`,
		"JSON with a quote":          `{"password":"a\"hunter2"}`,
		"JSON in JSON":               `{"msg":"{\"password\":\"hunter2\"}"}`,
		"a flag":                     "run --db-password hunter2",
		"a flag in a list":           "args: [--token hunter2]",
		"a flag with an equals sign": `exec: "run --password=hunter2": executable file not found`,
		"a flag with quotes":         `run --password "a hunter2"`,
		"a flag in JSON":             `["run", "--password", "hunter2"]`,
		"mysql's flag":               "mysqladmin ping -uroot -phunter2",
		"redis-cli's flag":           "redis-cli -h cache -a hunter2 ping",
		"curl's flag":                "curl -u admin:hunter2 localhost",
		"SQL":                        "syntax error in CREATE USER app IDENTIFIED BY 'hunter2'",
		"PostgreSQL's SQL":           "ALTER ROLE app WITH PASSWORD 'hunter2'",
		"a Redis command":            "ERR in AUTH hunter2",
		"XML":                        "<password>hunter2</password>",
		"a sentence":                 "login with password hunter2 failed",
		"another sentence":           "the password is hunter2",
		"a cookie":                   "Cookie: session=hunter2",
		"a URL":                      "cannot reach postgres://app:hunter2@db/app",
		"a URL with no user":         "redis://:hunter2@cache:6379",
		"a URL with an at sign":      "postgres://app:p@hunter2@db/app",
		"a URL with a slash":         "amqp://app:a/hunter2@mq",
		"a query":                    "GET https://a.example/b?sv=1&sig=hunter2&c=d",
		"a MySQL DSN":                "app:hunter2@tcp(db:3306)/app",
		"an Oracle login":            "sqlplus scott/hunter2@db",
		"an Oracle URL":              "jdbc:oracle:thin:scott/hunter2@//db:1521/app",
		"an ODBC DSN":                "Server=db;Uid=app;Pwd=hunter2;",
		"a bearer token":             "sent Bearer hunter2hunter2",
		"basic authentication":       "Authorization: Basic hunter2hunter2==",
		"another scheme":             "Authorization: Token hunter2",
		"a JWT":                      "got eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.hunter2",
		"a long token":               "got " + strings.Repeat("hunter2", 6),
		"PEM":                        begin + "\n" + body + "\n" + end + "\n",
		"PEM with no end":            begin + "\n" + body + "\n",
		"PEM with no beginning":      body + "\n" + body + "==\n" + end + "\n",
		"PEM on one line":            "got " + begin + `\n` + body + `\n` + end,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, masked := NewWithT(t), And(ContainSubstring("***"), Not(ContainSubstring("hunter2")))
			g.Expect(cause.QuoteLog(cause.LastLines(log))).To(masked)
			g.Expect(cause.QuoteLog(cause.TellingLines(log, ""))).To(Not(ContainSubstring("hunter2")))
			g.Expect(cause.QuoteLog([]string{log})).To(masked)
			g.Expect(cause.Quote(log)).To(masked)
		})
	}
}

func TestOrdinaryErrorsSurvive(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		"listen tcp :8080: bind: address already in use",
		`secret "db" not found`,
		`failed to get secret: secrets "db" not found`,
		"db-secret not found",
		"open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory",
		"open /etc/app/password: permission denied",
		`password authentication failed for user "app"`,
		"basic authentication failed",
		"the token has expired",
		"failed to fetch anonymous token: dial tcp 192.0.2.1:443: i/o timeout",
		"worker ended with signal: killed",
		`Get "https://db.example:8443/ready": dial tcp 192.0.2.1:8443: connect: connection refused`,
		"UnsatisfiedDependencyInjectionPointException: no bean",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			NewWithT(t).Expect(cause.QuoteLog(cause.LastLines(line))).To(Equal(`Its log has "` + line + `".`))
		})
	}
}

func TestSameAs(t *testing.T) {
	t.Parallel()
	crash := func(code int32, log string) *v1alpha1.Cause {
		return explain(app(crashing("Error", code, "")), logged("app", log))
	}
	plain := func(reason v1alpha1.CauseReason, object, text string) *v1alpha1.Cause {
		return cause.New(reason, object, "Look", text)
	}
	for name, tc := range map[string]struct {
		stored, found *v1alpha1.Cause
		want          bool
	}{
		"the same":           {crash(1, "a"), crash(1, "a"), true},
		"another exit code":  {crash(1, ""), crash(2, ""), false},
		"another number":     {plain("Unknown", "Pod/a", "After 3 tries."), plain("Unknown", "Pod/a", "After 4 tries."), true},
		"another log":        {crash(1, "a"), crash(1, "b"), true},
		"a log out of reach": {crash(1, "a"), crash(1, ""), true},
		"a log at last":      {crash(1, ""), crash(1, "a"), false},
		"another reason":     {plain("Unknown", "Pod/a", "A."), plain("Evicted", "Pod/a", "A."), false},
		"another object":     {plain("Unknown", "Pod/zk-0", "A."), plain("Unknown", "Pod/zk-1", "A."), false},
		"other words":        {plain("Unknown", "Pod/a", "A."), plain("Unknown", "Pod/a", "B."), false},
		"nothing stored":     {nil, crash(1, ""), false},
		"nothing found":      {crash(1, ""), nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			NewWithT(t).Expect(cause.SameAs(tc.stored, tc.found)).To(Equal(tc.want))
		})
	}
}
