// Package stage gives each test a namespace of its own on a real cluster, and the words to set up
// an incident there and judge what the guardian did.
package stage

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/cluster"
)

const (
	// patience bounds a wait. It is generous, because it only delays the report of a failure.
	patience = 5 * time.Minute
	// aWhile is how long something must not happen, once its cause is known to have been seen.
	aWhile = 3 * time.Second
)

// Stage is one test's namespace.
type Stage struct {
	*gomega.WithT

	T         testing.TB
	Cluster   *cluster.Cluster
	Namespace string
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// New creates a namespace that is cleared when the test ends.
func New(tb testing.TB, on *cluster.Cluster) *Stage {
	tb.Helper()
	s := &Stage{WithT: gomega.NewWithT(tb), T: tb, Cluster: on}
	s.SetDefaultEventuallyTimeout(patience)
	s.SetDefaultEventuallyPollingInterval(400 * time.Millisecond)
	s.SetDefaultConsistentlyDuration(aWhile)
	s.SetDefaultConsistentlyPollingInterval(500 * time.Millisecond)

	name := notInAName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(tb.Name(), "Test")), "-")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: strings.Trim(name[max(0, len(name)-40):], "-") + "-"}}
	s.Expect(on.Client.Create(tb.Context(), namespace)).To(gomega.Succeed())
	s.Namespace = namespace.Name
	tb.Cleanup(func() {
		ctx := context.WithoutCancel(tb.Context())
		if tb.Failed() {
			s.describe(ctx)
		}
		s.clear(ctx, namespace)
	})
	s.Eventually(s.Read(&corev1.ServiceAccount{ObjectMeta: s.Meta("default")})).Should(gomega.Succeed())
	return s
}

// clear ends all that runs in the namespace. Deleting it takes about a second of processor time, so
// that is done only on a cluster that outlives the tests.
func (s *Stage) clear(ctx context.Context, namespace *corev1.Namespace) {
	if !s.Cluster.Audited() {
		s.Expect(s.Cluster.Client.Delete(ctx, namespace)).To(gomega.Succeed())
		return
	}
	for _, kind := range []client.Object{&v1alpha1.RolloutGuard{}, &appsv1.StatefulSet{}, &appsv1.Deployment{}, &appsv1.DaemonSet{}, &batchv1.Job{}} {
		err := s.Cluster.Client.DeleteAllOf(ctx, kind, client.InNamespace(s.Namespace), client.PropagationPolicy(metav1.DeletePropagationBackground))
		s.Expect(err == nil || meta.IsNoMatchError(err) || apierrors.IsNotFound(err)).To(gomega.BeTrue(), "clearing the namespace: %v", err)
	}
}

func (s *Stage) describe(ctx context.Context) {
	for _, query := range []string{
		"get statefulsets,deployments,daemonsets,replicasets,pods,leases,configmaps,poddisruptionbudgets --output=wide",
		"get rolloutguards --output=yaml",
		"get secrets --show-labels",
		"get events --sort-by=.metadata.creationTimestamp --field-selector=involvedObject.kind!=Pod",
	} {
		output, _ := s.Cluster.Kubectl(ctx, "", append(strings.Fields(query), "--namespace="+s.Namespace)...)
		s.T.Logf("kubectl %s\n%s", query, output)
	}
}

// Needs skips a test about a feature that this version of Kubernetes does not have.
func (s *Stage) Needs(feature string, sinceMinor uint) {
	s.T.Helper()
	if s.Cluster.Version.Minor() < sinceMinor {
		s.T.Skipf("%s came with Kubernetes 1.%d", feature, sinceMinor)
	}
}

// Meta names an object in the namespace.
func (s *Stage) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Namespace, Name: name}
}

// Create creates objects.
func (s *Stage) Create(objects ...client.Object) {
	s.T.Helper()
	for _, object := range objects {
		s.Expect(s.Cluster.Client.Create(s.T.Context(), object)).To(gomega.Succeed())
	}
}

// Delete deletes an object.
func (s *Stage) Delete(object client.Object, options ...client.DeleteOption) {
	s.T.Helper()
	s.Expect(s.Cluster.Client.Delete(s.T.Context(), object, options...)).To(gomega.Succeed())
}

// DeleteAtEnd is for objects that outlive the namespace.
func (s *Stage) DeleteAtEnd(object client.Object) {
	s.T.Cleanup(func() {
		s.Expect(client.IgnoreNotFound(s.Cluster.Client.Delete(context.WithoutCancel(s.T.Context()), object))).To(gomega.Succeed())
	})
}

// Read returns a function, for Eventually, that reads an object again.
func (s *Stage) Read(object client.Object) func() error {
	return func() error { return s.Cluster.Client.Get(s.T.Context(), client.ObjectKeyFromObject(object), object) }
}

// Edit reads an object, lets change modify it, and writes it back.
func (s *Stage) Edit(object client.Object, change func()) {
	s.T.Helper()
	backOff := retry.DefaultRetry
	backOff.Steps = 50
	s.Expect(retry.RetryOnConflict(backOff, func() error {
		if err := s.Read(object)(); err != nil {
			return err
		}
		change()
		return s.Cluster.Client.Update(s.T.Context(), object)
	})).To(gomega.Succeed())
}

// Kubectl runs kubectl in the namespace.
func (s *Stage) Kubectl(stdin string, args ...string) (string, error) {
	return s.Cluster.Kubectl(s.T.Context(), stdin, append([]string{"--namespace=" + s.Namespace}, args...)...)
}

// MustKubectl runs a kubectl command that has no input and no quoting.
func (s *Stage) MustKubectl(command string) string {
	s.T.Helper()
	output, err := s.Kubectl("", strings.Fields(command)...)
	s.Expect(err).NotTo(gomega.HaveOccurred())
	return output
}

// Allow gives the pods of the namespace some rights in it.
func (s *Stage) Allow(name string, rules ...rbacv1.PolicyRule) {
	s.T.Helper()
	s.Create(&rbacv1.Role{ObjectMeta: s.Meta(name), Rules: rules}, &rbacv1.RoleBinding{
		ObjectMeta: s.Meta(name),
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: "default"}},
	})
}

// Events returns a function, for Eventually, that lists the reasons of the Events about an object.
func (s *Stage) Events(kind, name string) func() ([]string, error) {
	return func() ([]string, error) {
		var events eventsv1.EventList
		err := s.Cluster.Client.List(s.T.Context(), &events, client.InNamespace(s.Namespace))
		var reasons []string
		for i := range events.Items {
			if event := &events.Items[i]; event.Regarding.Kind == kind && event.Regarding.Name == name {
				reasons = append(reasons, event.Reason)
			}
		}
		return reasons, err
	}
}
