package install

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

const (
	urlToken      = "T0PS3CR3T"
	signingSecret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE="
	notifyValues  = "notifications: {secretName: destinations, clusterName: eu-1}\nnetworkPolicy: {enabled: true, notificationPorts: [8443]}\n"
)

// receiver plays every destination on loopback. The first part of a request's path says which.
type receiver struct {
	*httptest.Server

	// hangUp is closed to break off the requests that hang.
	hangUp chan struct{}

	mu       sync.Mutex
	moods    map[string]mood
	requests map[string][]received
}

// mood is how a destination answers: with that status, or not at all.
type mood int

const (
	accepting mood = 0
	hanging   mood = -1
	failing   mood = http.StatusServiceUnavailable
	limiting  mood = http.StatusTooManyRequests

	retryAfter = 3 * time.Second
)

type received struct {
	at     time.Time
	mood   mood
	header http.Header
	body   string
}

func newReceiver(t *testing.T) *receiver {
	t.Helper()
	r := &receiver{hangUp: make(chan struct{}), moods: map[string]mood{}, requests: map[string][]received{}}
	r.Server = httptest.NewTLSServer(r)
	t.Cleanup(func() {
		r.CloseClientConnections()
		r.Close()
	})
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	name := strings.Split(request.URL.Path, "/")[1]
	r.mu.Lock()
	now := r.moods[name]
	r.requests[name] = append(r.requests[name], received{time.Now(), now, request.Header, string(body)})
	r.mu.Unlock()
	switch now {
	case accepting:
	case hanging:
		select {
		case <-request.Context().Done():
		case <-r.hangUp:
			panic(http.ErrAbortHandler)
		}
	case limiting:
		w.Header().Set("Retry-After", fmt.Sprint(retryAfter.Seconds()))
		fallthrough
	default:
		http.Error(w, "could not handle "+request.URL.Path, int(now))
	}
}

func (r *receiver) be(name string, now mood) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.moods[name] = now
}

// got returns the requests that met a destination in a mood.
func (r *receiver) got(name string, then mood) []received {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.requests[name]), func(request received) bool { return request.mood != then })
}

// accepted returns a function, for Eventually, that lists the bodies that a destination has accepted.
func (r *receiver) accepted(name string) func() []string {
	return func() (bodies []string) {
		for _, request := range r.got(name, accepting) {
			bodies = append(bodies, request.body)
		}
		return bodies
	}
}

// destination returns an entry of the Secret. Its name is also its type.
func (r *receiver) destination(name, more string) string {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw})
	return fmt.Sprintf("- {name: %s, type: %[1]s, url: %q, ca: %q, %s}\n", name, r.URL+"/"+name+"/"+urlToken, ca, more)
}

func scrape(s *stage.Stage, manager *cluster.Manager) func() (string, error) {
	return func() (string, error) {
		request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, "http://"+manager.MetricsAddress+"/metrics", http.NoBody)
		if err != nil {
			return "", err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}

func TestNotifications(t *testing.T) {
	t.Parallel()
	on := ownCluster(t)
	early, shop, pay, server := stage.New(t, on), stage.New(t, on), stage.New(t, on), newReceiver(t)
	s := shop
	inHome := func(command string) (string, error) {
		return on.Kubectl(t.Context(), "", append(strings.Fields(command), "--namespace="+cluster.Namespace)...)
	}
	events := func() (string, error) { return inHome("get events --field-selector=involvedObject.kind=Secret") }
	start := func() *cluster.Manager {
		manager, err := on.StartManager(t.Context(), cluster.ManagerOptions{Flags: []string{"--metrics-secure=false", "--leader-election-lease-duration=5m"}})
		s.Expect(err).NotTo(HaveOccurred())
		return manager
	}
	s.Expect(on.InstallWithoutPods(t.Context(), notifyValues)).To(Succeed())
	first := start()
	sets := map[*stage.Stage]stage.StatefulSet{early: early.StatefulSet(1), shop: shop.StatefulSet(1), pay: pay.StatefulSet(1)}
	for _, zk := range sets {
		zk.AwaitRolledOut().Apply(stage.BadImage())
	}
	for at, zk := range sets {
		at.AwaitPod("zk-0", stage.CannotPull)
		zk.Apply()
	}

	t.Log("The guardian may read one Secret. Without it, it says so and repairs all the same.")
	s.Expect(guardianMay(s, "list secrets/destinations --namespace="+cluster.Namespace)).To(BeTrue())
	s.Expect(guardianMay(s, "list secrets --namespace="+cluster.Namespace)).To(BeFalse())
	s.Expect(guardianMay(s, "patch configmaps/rollout-guardian-config --namespace="+cluster.Namespace)).To(BeFalse())
	s.Expect(inHome("get networkpolicy rollout-guardian --output=jsonpath={.spec.egress[1].ports[*].port}")).To(Equal("53 53 5353 5353 8443"))
	s.Eventually(events).Should(ContainSubstring("Secret destinations does not exist"))
	s.Eventually(scrape(s, first)).Should(ContainSubstring(`rollout_guardian_notifications_misconfigured{object="Secret"} 1`))
	sets[early].Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.AwaitNextSecond()
	second := start()

	t.Log("While the webhook hangs, a repair is made and Slack is told.")
	server.be("webhook", hanging)
	list := "destinations:\n" + server.destination("webhook", `namespaces: ["*"], signingSecrets: [`+signingSecret+`]`) +
		server.destination("slack", `namespaces: ["*"]`) + server.destination("teams", "namespaces: ["+shop.Namespace+"], events: [remedy.made]")
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "destinations"}, Data: map[string][]byte{"destinations.yaml": []byte(list)},
	}
	s.Create(secret)
	s.Eventually(scrape(s, first)).Should(ContainSubstring(`rollout_guardian_notifications_misconfigured{object="Secret"} 0`))
	careful := sets[pay].Guard(stage.InMode(v1alpha1.ModeApprove))
	s.Eventually(server.accepted("slack")).Should(HaveExactElements(ContainSubstring("[eu-1] Approval awaited: StatefulSet %s/zk", pay.Namespace)))
	s.Eventually(server.got).WithArguments("webhook", hanging).ShouldNot(BeEmpty())
	server.be("teams", limiting)
	sets[shop].Guard().AwaitHistory(v1alpha1.OutcomeSucceeded)
	sets[shop].AwaitRolledOut()
	s.Eventually(server.accepted("slack")).Should(ContainElement(ContainSubstring("Remedy made: StatefulSet %s/zk", shop.Namespace)))

	t.Log("The webhook fails, and Teams limits the rate.")
	server.be("webhook", failing)
	close(server.hangUp)
	s.Eventually(func() int { return min(len(server.got("teams", limiting)), len(server.got("webhook", failing))) }).Should(BeNumerically(">=", 2))
	limited := server.got("teams", limiting)
	s.Expect(limited[1].at.Sub(limited[0].at)).To(BeNumerically(">=", retryAfter))
	s.Eventually(events).Should(ContainSubstring("A notification to teams failed, and will be tried again: it answered 429"))
	s.Eventually(scrape(s, first)).Should(And(
		ContainSubstring(`rollout_guardian_notifications_failing{destination="webhook"} 1`),
		ContainSubstring(`rollout_guardian_notifications_failing{destination="slack"} 0`),
		ContainSubstring(`rollout_guardian_notifications_total{destination="slack",result="Delivered"} 2`)))
	expectNotificationMetrics(s, scrape(s, first))

	t.Log("An upgrade keeps the ledger. The next leader sends what is left, and repeats nothing.")
	ledger := func() (string, error) {
		return inHome(`get configmap destinations-ledger --output=jsonpath={.data.ledger\.json}`)
	}
	s.Eventually(ledger).Should(ContainSubstring(`"topics`))
	_, err := on.Helm(t.Context(), binaries.Helm4, notifyValues+"replicaCount: 0",
		"upgrade", cluster.Release, cluster.Chart, "--namespace="+cluster.Namespace, "--values=-")
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(ledger()).To(ContainSubstring(`"topics`))
	first.Stop(time.Minute)
	s.Expect(first.ExitCode()).To(BeZero())
	server.be("webhook", accepting)
	server.be("teams", accepting)
	s.Eventually(server.accepted("webhook")).Should(HaveLen(2))
	s.Eventually(server.accepted("teams")).Should(HaveLen(1))

	t.Log("After a bad edit the last good list is used, and the command that Slack was sent approves the repair.")
	s.Edit(secret, func() { secret.Data["destinations.yaml"] = []byte("destinations: " + server.URL + "/" + urlToken) })
	s.Eventually(events).Should(ContainSubstring("Secret destinations is not valid: line 1"))
	pay.MustKubectl(regexp.MustCompile(`kubectl (annotate [^"]+)`).FindStringSubmatch(server.accepted("slack")()[0])[1])
	careful.AwaitHistory(v1alpha1.OutcomeSucceeded)
	s.Eventually(server.accepted("slack")).Should(ContainElement(ContainSubstring("Remedy made: StatefulSet %s/zk", pay.Namespace)))
	s.Eventually(server.accepted("webhook")).Should(HaveLen(3))
	s.Consistently(server.accepted("slack")).Should(HaveLen(3))
	s.Expect(server.accepted("teams")()).To(HaveExactElements(And(ContainSubstring("AdaptiveCard"), ContainSubstring(shop.Namespace))))
	s.Expect(verifiedWebhooks(s, server)).To(ConsistOf("approval.awaited "+pay.Namespace, "remedy.made "+shop.Namespace, "remedy.made "+pay.Namespace))
	s.Expect(server.got("webhook", accepting)).To(ContainElement(Satisfy(func(request received) bool {
		return request.header.Get("webhook-id") == server.got("webhook", hanging)[0].header.Get("webhook-id")
	})), "both leaders must give a notification the same ID")

	t.Log("No URL is shown anywhere.")
	private := Or(ContainSubstring(urlToken), ContainSubstring(server.Listener.Addr().String()), ContainSubstring(signingSecret))
	s.Expect(inHome("get events,configmaps --output=yaml")).NotTo(private)
	s.Expect(scrape(s, second)()).NotTo(private)
	for _, manager := range []*cluster.Manager{first, second} {
		s.Expect(os.ReadFile(manager.Log)).To(And(ContainSubstring("Sent a notification"), Not(private)))
	}

	t.Log("A missing ledger is reported.")
	s.Expect(inHome("delete configmap destinations-ledger")).To(ContainSubstring("deleted"))
	s.Edit(secret, func() { secret.Data["destinations.yaml"] = []byte("destinations: []") })
	s.Eventually(events).Should(ContainSubstring("ConfigMap destinations-ledger cannot record"))
	s.Eventually(scrape(s, second)).Should(And(
		ContainSubstring(`rollout_guardian_notifications_misconfigured{object="Ledger"} 1`), Not(ContainSubstring(`destination="slack"`))))
}

// verifiedWebhooks checks the signatures as a receiver would, and returns the type and namespace of each request.
func verifiedWebhooks(s *stage.Stage, server *receiver) (told []string) {
	verifier, err := standardwebhooks.NewWebhook(signingSecret)
	s.Expect(err).NotTo(HaveOccurred())
	for _, request := range server.got("webhook", accepting) {
		var payload struct {
			Type string
			Data struct{ Namespace string }
		}
		s.Expect(verifier.VerifyIgnoringTimestamp([]byte(request.body), request.header)).To(Succeed())
		s.Expect(json.Unmarshal([]byte(request.body), &payload)).To(Succeed())
		told = append(told, payload.Type+" "+payload.Data.Namespace)
	}
	return told
}

// expectNotificationMetrics checks that a scrape has all that the alerts and the dashboard ask about notifications.
func expectNotificationMetrics(s *stage.Stage, scrape func() (string, error)) {
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(s.Cluster.Binaries.Root, cluster.Chart, "monitoring", name))
		s.Expect(err).NotTo(HaveOccurred())
		used := regexp.MustCompile(`\w+notification\w+\{`).FindAllString(string(text), -1)
		s.Expect(used).NotTo(BeEmpty())
		for _, metric := range used {
			s.Expect(scrape()).To(ContainSubstring("\n"+metric), name)
		}
	}
}
