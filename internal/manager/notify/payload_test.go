package notify

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	. "github.com/onsi/gomega"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func bodyFor(t *testing.T, service Service, notices ...Notice) []byte {
	t.Helper()
	g := NewWithT(t)
	request, err := newRequest(t.Context(), &Destination{Type: service, URL: secretURL}, notices)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(request.Header.Get("Content-Type")).To(Equal("application/json"))
	body, err := io.ReadAll(request.Body)
	g.Expect(err).NotTo(HaveOccurred())
	return body
}

func decodeStrictly(g *WithT, body []byte, into any) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	g.Expect(decoder.Decode(into)).To(Succeed())
}

// expectValidSlack checks a payload against Block Kit, allowing only elements that take no markup, and returns its texts.
func expectValidSlack(g *WithT, body []byte) []string {
	var payload struct {
		Text        string
		Mrkdwn      *bool
		UnfurlLinks *bool `json:"unfurl_links"`
		UnfurlMedia *bool `json:"unfurl_media"`
		Blocks      []struct {
			Type     string
			Elements []struct {
				Type     string
				Elements []struct {
					Type, Text string
					Style      struct{ Bold bool }
				}
			}
		}
	}
	decodeStrictly(g, body, &payload)
	g.Expect([]*bool{payload.Mrkdwn, payload.UnfurlLinks, payload.UnfurlMedia}).To(HaveEach(HaveValue(BeFalse())))
	g.Expect(strings.ReplaceAll(payload.Text, "&amp;", "")).To(MatchRegexp(`^[^&<>]+$`))
	g.Expect(utf8.RuneCountInString(payload.Text)).To(BeNumerically("<=", 4000))
	g.Expect(len(payload.Blocks)).To(And(BeNumerically(">", 0), BeNumerically("<=", 50)))
	texts := []string{payload.Text}
	for _, block := range payload.Blocks {
		g.Expect(block.Type).To(Equal("rich_text"))
		for _, part := range block.Elements {
			g.Expect(part.Type).To(BeElementOf("rich_text_section", "rich_text_preformatted"))
			g.Expect(part.Elements).To(HaveExactElements(HaveField("Type", "text")))
			g.Expect(utf8.RuneCountInString(part.Elements[0].Text)).To(And(BeNumerically(">", 0), BeNumerically("<=", 3000)))
			texts = append(texts, part.Elements[0].Text)
		}
	}
	return texts
}

// expectValidTeams does the same for the Workflows trigger and Adaptive Cards 1.2.
func expectValidTeams(g *WithT, body []byte) (texts []string) {
	var payload struct {
		Type        string
		Attachments []struct {
			ContentType string
			ContentURL  json.RawMessage
			Content     struct {
				Schema        string `json:"$schema"`
				Type, Version string
				Msteams       struct{ Width string }
				Body          []struct {
					Type    string
					Inlines []struct{ Type, Text, Weight, FontType string }
				}
			}
		}
	}
	decodeStrictly(g, body, &payload)
	g.Expect(max(len(body), 2*len(utf16.Encode([]rune(string(body)))))).To(BeNumerically("<", 28000), "in UTF-8 and in UTF-16")
	g.Expect(payload.Type).To(Equal("message"))
	g.Expect(payload.Attachments).To(HaveExactElements(And(
		HaveField("ContentType", "application/vnd.microsoft.card.adaptive"), HaveField("ContentURL", BeEquivalentTo("null")),
		HaveField("Content.Schema", "http://adaptivecards.io/schemas/adaptive-card.json"),
		HaveField("Content.Type", "AdaptiveCard"), HaveField("Content.Version", "1.2"), HaveField("Content.Body", Not(BeEmpty())))))
	for _, block := range payload.Attachments[0].Content.Body {
		g.Expect(block.Type).To(Equal("RichTextBlock"))
		g.Expect(block.Inlines).To(HaveExactElements(And(HaveField("Type", "TextRun"), HaveField("Text", Not(BeEmpty())),
			HaveField("Weight", BeElementOf("", "Bolder")), HaveField("FontType", BeElementOf("", "Monospace")))))
		texts = append(texts, block.Inlines[0].Text)
	}
	return texts
}

// chatTexts checks the payloads of both chats, and returns the text that they share.
func chatTexts(t *testing.T, notices ...Notice) []string {
	t.Helper()
	g := NewWithT(t)
	texts := expectValidTeams(g, bodyFor(t, Teams, notices...))
	g.Expect(expectValidSlack(g, bodyFor(t, Slack, notices...))[1:]).To(Equal(texts))
	return texts
}

func approvalNotice(namespace, name, message string) Notice {
	finding := approvable("0123456789ab")
	finding.Message = message
	return Notices(guardOf(namespace, name, stuck(rollouttest.Now(), finding)), Options{ClusterName: "eu-1", IncludeLogs: true})[0]
}

func TestWhatAChatShows(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	approval := approvalNotice("prod", "zk", "Pod zk-0 is stale. Set spec.mode, or the label rollout-guardian.io/mode.")
	made := Notices(guardOf("shop", "db", ended(v1alpha1.OutcomeSucceeded, rollouttest.Now())), Options{ClusterName: "eu-1"})[0]
	const approve = "kubectl annotate --overwrite -n prod rolloutguard zk rollout-guardian.io/approve=0123456789ab"

	g.Expect(chatTexts(t, approval)).To(Equal([]string{
		"[eu-1] Approval awaited: StatefulSet prod/zk (StaleRevision, AwaitingApproval)",
		"Pod zk-0 is stale. Set spec.mode, or the label rollout-guardian.io/mode.", "Since 2026-03-01 12:00:00 UTC. To approve, run:", approve,
	}))
	g.Expect(chatTexts(t, made)).To(Equal([]string{
		"[eu-1] Remedy made: StatefulSet shop/db (StaleRevision, Evict)",
		"Pod zk-0 was replaced.", "Ended at 2026-03-01 12:00:00 UTC. To see more, run:", "kubectl guard explain -n shop statefulset/db",
	}))
	digest := chatTexts(t, append(slices.Repeat([]Notice{made}, 499), approval)...)
	g.Expect(digest[:4]).To(Equal([]string{
		"[eu-1] 500 notifications from Rollout Guardian", "Approval awaited: 1. Remedy made: 499.",
		"Approval awaited: StatefulSet prod/zk (StaleRevision, AwaitingApproval)", approve,
	}))
	g.Expect(digest[len(digest)-2:]).To(Equal([]string{"And 485 more. To see them, run:", "kubectl guard status -A"}))
}

func TestAWorkloadsTextStaysText(t *testing.T) {
	t.Parallel()
	for text, shown := range map[string]string{
		"<!channel> <@U123> <#C1>":              "‹!channel› ‹(at)U123› ‹#C1›",
		"@here, and app@sha256":                 "(at)here, and app@sha256",
		"<at>boss@example.com</at>":             "‹at›boss@example[.]com‹/at›",
		"\uff1cat\uff1e &lt;at&gt; &#60;":       "‹at› & lt;at&gt; & #60;",
		"<https://example.com|log in>":          "‹https[:]//example[.]com|log in›",
		"[log in](http://intranet/a)":           "[log in] (http[:]//intranet/a)",
		"www.example.test EXAMPLE.ORG/a":        "www[.]example[.]test EXAMPLE[.]ORG/a",
		"example\u3002com пример.рф 192.0.2.1":  "example[.]com пример[.]рф 192[.]0[.]2[.]1",
		"kubernetes.io.example.com a.co.za":     "kubernetes[.]io[.]example[.]com a[.]co[.]za",
		"mailto:a tel:1":                        "mailto[:]a tel[:]1",
		"{{{DATE(2026-01-01T00:00:00Z)}}":       "{ { {DATE(2026-01-01T00:00:00Z)}}",
		"one\nTo approve:\r\x1b[2J\u202etwo\t3": "one To approve:  [2J two 3",
		"*bold* _a_ `b` :smile: v1.2.3 a.yaml":  "*bold* _a_ `b` :smile: v1.2.3 a.yaml", // No element that is used takes these for markup.
	} {
		NewWithT(t).Expect(chatTexts(t, approvalNotice("prod", "zk", text))[1]).To(Equal(shown))
	}
}

func TestANameIsNoLinkAndItsCommandStillRuns(t *testing.T) {
	t.Parallel()
	g, notice := NewWithT(t), approvalNotice("prod", "login.example.com", "It is stale.")
	texts := chatTexts(t, notice)
	g.Expect(string(bodyFor(t, Slack, notice))).NotTo(ContainSubstring("example.com"))
	g.Expect(exec.CommandContext(t.Context(), "sh", "-c", "echo "+texts[len(texts)-1]).Output()).To(BeEquivalentTo(notice.Command + "\n"))
}

func TestTheLongestPayloadsFit(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a", strings.Repeat("a", 253), strings.Repeat("a.", 125) + "com"} {
		for _, filler := range []string{`"`, `\`, "&", "<", "a.io ", " @", "\U0001F600", "\ufdfa", "\xff"} {
			notice := approvalNotice(strings.Repeat("n", 63), name, strings.Repeat(filler, v1alpha1.MaxMessageLength))
			notice.Cluster = strings.Repeat("&", 63)
			g, texts := NewWithT(t), chatTexts(t, notice)
			g.Expect(texts[len(texts)-1]).To(HaveSuffix("=0123456789ab"), "the command must be whole")
			chatTexts(t, slices.Repeat([]Notice{notice}, 100)...)
			g.Expect(len(bodyFor(t, Webhook, notice))).To(BeNumerically("<", 20000), "as Standard Webhooks recommends")
		}
	}
}

// The signature is worked out here from the specification, not by the library that made it.
func TestWebhook(t *testing.T) {
	t.Parallel()
	g, notice := NewWithT(t), approvalNotice("prod", "zk", "It says \"<b>\"\n.")
	keys := []string{strings.Repeat("new!", 8), strings.Repeat("old", 8)}
	to := &Destination{Type: Webhook, URL: secretURL}
	for _, key := range keys {
		to.SigningSecrets = append(to.SigningSecrets, "whsec_"+base64.StdEncoding.EncodeToString([]byte(key))+"\n")
	}
	before := time.Now().Unix()
	request, err := newRequest(t.Context(), to, []Notice{notice})
	g.Expect(err).NotTo(HaveOccurred())
	body, err := io.ReadAll(request.Body)
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(body).To(MatchJSON(`{"type": "approval.awaited", "timestamp": "2026-03-01T12:00:00Z", "data": {
		"cluster": "eu-1", "namespace": "prod", "kind": "StatefulSet", "workload": "zk", "guard": "zk",
		"finding": "StaleRevision", "findingID": "0123456789ab", "pod": "zk-0", "reason": "AwaitingApproval", "message": "It says \"<b>\" .",
		"command": "kubectl annotate --overwrite -n prod rolloutguard zk rollout-guardian.io/approve=0123456789ab"}}`))
	id, timestamp := request.Header.Get("webhook-id"), request.Header.Get("webhook-timestamp")
	g.Expect(id).To(MatchRegexp(`^msg_[0-9a-f]{20}$`))
	g.Expect(strconv.ParseInt(timestamp, 10, 64)).To(And(BeNumerically(">=", before), BeNumerically("<=", time.Now().Unix())))
	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, []byte(key))
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	g.Expect(strings.Split(request.Header.Get("webhook-signature"), " ")).To(Equal(signatures))
}
