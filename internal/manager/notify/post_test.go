package notify

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// serve returns a destination on loopback, whose URL has a token.
func serve(t *testing.T, handler http.HandlerFunc) (*Destination, *httptest.Server) {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return &Destination{Type: Slack, URL: server.URL + "/" + token, CA: string(ca)}, server
}

func expectFailure(t *testing.T, f *failure, says string) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(f).NotTo(BeNil())
	g.Expect(f.reason).To(And(ContainSubstring(says), Not(ContainSubstring(token)), Not(ContainSubstring("127.0.0.1"))))
}

func TestAnswers(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		code               int
		header, body, says string
		wait               time.Duration
		refused            bool
	}{
		{code: http.StatusOK},
		{code: http.StatusAccepted},
		{code: http.StatusTooManyRequests, header: "30", says: "429 Too Many Requests", wait: 30 * time.Second},
		{code: http.StatusServiceUnavailable, header: "99999999999999999999", says: "503", wait: time.Hour},
		{code: http.StatusInternalServerError, header: "-1", says: "500", body: "could not handle /" + token},
		{code: http.StatusNotFound, body: "no_service", says: "404 Not Found (no_service); check that its url"},
		{code: http.StatusGone, says: "wants no more", wait: time.Hour},
		{code: http.StatusBadRequest, body: token, says: "400 Bad Request;", refused: true},
		{code: http.StatusFound, says: "redirects are not followed"},
		{code: http.StatusPermanentRedirect, says: "redirects are not followed"},
	} {
		t.Run(fmt.Sprint(tc.code), func(t *testing.T) {
			t.Parallel()
			g, paths := NewWithT(t), make(chan string, 20)
			to, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
				paths <- r.Method + " " + r.URL.Path
				w.Header().Set("Retry-After", tc.header)
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(tc.code)
				fmt.Fprintf(w, "%s", tc.body)
			})

			f := post(t.Context(), to, []Notice{approvalNotice("prod", "zk", "It is stale.")})

			g.Expect(paths).To(HaveLen(1))
			g.Expect(<-paths).To(Equal("POST /" + token))
			if tc.says == "" {
				g.Expect(f).To(BeNil())
				return
			}
			expectFailure(t, f, tc.says)
			g.Expect(f.retryAfter).To(Equal(tc.wait))
			g.Expect(f.refused).To(Equal(tc.refused))
		})
	}
}

func TestRetryAfterAsADate(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	for date, want := range map[string]time.Duration{
		"Sun, 01 Mar 2026 12:02:00 GMT": 2 * time.Minute, "Sun, 01 Mar 2026 11:00:00 GMT": 0, "Mon, 01 Mar 2027 12:00:00 GMT": time.Hour, "soon": 0,
	} {
		NewWithT(t).Expect(retryAfter(date, now)).To(Equal(want), date)
	}
}

func TestConnectionsThatFail(t *testing.T) {
	t.Parallel()
	notices := []Notice{approvalNotice("prod", "zk", "It is stale.")}

	to, server := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expectFailure(t, post(t.Context(), to, notices), "the connection failed")
	expectFailure(t, post(t.Context(), &Destination{Type: Slack, URL: to.URL}, notices), "certificate is not trusted")
	server.Close()
	expectFailure(t, post(t.Context(), to, notices), "refused the connection")

	to, _ = serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	expectFailure(t, post(impatient, to, notices), "did not answer")

	unresolved := &url.Error{Op: "Post", URL: secretURL, Err: &net.OpError{Op: "dial", Err: &net.DNSError{Name: token + ".invalid"}}}
	expectFailure(t, &failure{reason: describeError(unresolved)}, "could not be resolved")
}

// The image holds nothing but the program. Go reads the system's authorities only once, so this takes a new process.
func TestPublicAuthoritiesAreKnownWithoutFiles(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	if os.Getenv("SSL_CERT_FILE") == os.DevNull {
		g.Expect(x509.SystemCertPool()).To(Satisfy(func(pool *x509.CertPool) bool { return !pool.Equal(x509.NewCertPool()) }))
		return
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = []string{"SSL_CERT_FILE=" + os.DevNull, "SSL_CERT_DIR=" + t.TempDir()}
	g.Expect(again.CombinedOutput()).To(ContainSubstring("--- PASS: " + t.Name()))
}
