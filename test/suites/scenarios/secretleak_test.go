package scenarios

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/test/harness/binaries"
	"github.com/rollout-guardian/rollout-guardian/test/harness/stage"
)

func pruning(spec *v1alpha1.RolloutGuardSpec) { spec.ReleaseLoop.PruneSecrets = true }

// usedSecrets generates pairs that must stay, each for another reason.
func usedSecrets(s *stage.Stage, account *corev1.ServiceAccount) (used []string) {
	pair := func(account *corev1.ServiceAccount) stage.Pair {
		pair, err := s.GeneratePair(s.T.Context(), account)
		s.Expect(err).NotTo(HaveOccurred())
		used = append(used, pair.Token, pair.Pull)
		return pair
	}
	pulling := func() corev1.PodSpec {
		return corev1.PodSpec{
			RestartPolicy:    corev1.RestartPolicyNever,
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: pair(account).Pull}},
			Containers:       []corev1.Container{{Name: "app", Image: binaries.FixtureImage("member")}},
		}
	}
	foreign := &corev1.ServiceAccount{ObjectMeta: s.Meta("of-no-release"), Secrets: []corev1.ObjectReference{{Name: pair(account).Token}}}
	foreign.Annotations = map[string]string{"openshift.io/create-dockercfg-secrets.pending-token": pair(account).Token}
	cronJob := &batchv1.CronJob{ObjectMeta: s.Meta("yearly"), Spec: batchv1.CronJobSpec{Schedule: "@yearly", Suspend: new(true)}}
	cronJob.Spec.JobTemplate.Spec.Template.Spec = pulling()
	byHand := &corev1.Secret{ObjectMeta: s.Meta("store-token-by-hand"), Type: corev1.SecretTypeServiceAccountToken}
	byHand.Annotations = map[string]string{corev1.ServiceAccountNameKey: account.Name}
	s.Create(foreign, cronJob, byHand, &corev1.Pod{ObjectMeta: s.Meta("puller"), Spec: pulling()})
	pair(foreign)
	pair(foreign)

	// Only the history of a StatefulSet without pods still names this token.
	token := pair(account).Token
	zk := s.StatefulSet(0, stage.Running(stage.MissingSecretVolume(), func(spec *corev1.PodSpec) { spec.Volumes[0].Secret.SecretName = token }))
	zk.Edit(func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Volumes[0].Secret.SecretName = "other" })
	return append(used, byHand.Name)
}

func TestSecretsThatALoopLeaksAreCountedAndOnRequestPruned(t *testing.T) {
	s := newStage(t)
	s.SimulateGenerator("store")
	store := operatedStore(s)
	store.AwaitClaim()
	store.Set(shrunk)
	s.Eventually(s.AccountSecrets).Should(Satisfy(func(names []string) bool { return len(names) >= 8 }), "forced rollbacks must leak")
	store.Set(restored)
	store.AwaitHealthy()
	account := &corev1.ServiceAccount{ObjectMeta: s.Meta("store")}
	s.Eventually(func() (*corev1.ServiceAccount, error) { return account, s.Read(account)() }).Should(HaveField("ImagePullSecrets", HaveLen(1)))
	current := &corev1.Secret{ObjectMeta: s.Meta(account.ImagePullSecrets[0].Name)}
	s.Expect(s.Read(current)()).To(Succeed())
	used := append(usedSecrets(s, account), current.Name, current.OwnerReferences[0].Name)
	all, err := s.AccountSecrets()
	s.Expect(err).NotTo(HaveOccurred())
	leaks := func(status v1alpha1.RolloutGuardStatus) []v1alpha1.Finding {
		return slices.DeleteFunc(status.Findings, func(finding v1alpha1.Finding) bool { return finding.Type != v1alpha1.FindingSecretLeak })
	}

	guard := store.Guard("store", pruning)
	s.Consistently(guard.Status).Should(WithTransform(leaks, BeEmpty()), "they are less than an hour old")

	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) {
		spec.ReleaseLoop = v1alpha1.ReleaseLoopSettings{LeakedAfter: "0s"}
	})
	s.Eventually(func() string { return guard.AwaitFinding(v1alpha1.FindingSecretLeak, v1alpha1.VetoReportOnly).Message }).
		Should(ContainSubstring("delete %d Secrets", len(all)-len(used)))
	guard.Edit(func(spec *v1alpha1.RolloutGuardSpec) {
		spec.Mode, spec.ReleaseLoop.PruneSecrets = v1alpha1.ModeApprove, true
	})
	finding := guard.AwaitFinding(v1alpha1.FindingSecretLeak, v1alpha1.VetoAwaitingApproval)
	s.Consistently(s.AccountSecrets).Should(ConsistOf(all))

	guard.Approve(finding.ID)

	s.Expect(guard.AwaitHistory(v1alpha1.OutcomeSucceeded).Action).To(Equal(v1alpha1.ActionPrune))
	s.Expect(s.AccountSecrets()).To(ConsistOf(used))
	s.Expect(s.MustKubectl("get rolloutguards,events --output=yaml")).NotTo(ContainSubstring(stage.TokenMarker))
}
