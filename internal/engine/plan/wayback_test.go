package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func TestWayBack(t *testing.T) {
	t.Parallel()
	node := func(w *world) *corev1.Node { return w.Snapshot.Prerequisites.Nodes[0] }
	old := func(w *world) *corev1.PodSpec { return &w.Snapshot.Deployment().Old[0].Spec.Template.Spec }
	gone := func(w *world, kind, name string) {
		w.Snapshot.Prerequisites.Missing[rollout.Reference{Kind: kind, Name: name}] = true
	}
	cordon := func(w *world) { node(w).Spec.Unschedulable = true }
	spare := func(w *world) {
		w.Snapshot.Prerequisites.Nodes = append(w.Snapshot.Prerequisites.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "spare"}})
	}
	quota := func(w *world, hard, used string) {
		pods := func(count string) corev1.ResourceList {
			return corev1.ResourceList{corev1.ResourcePods: resource.MustParse(count)}
		}
		w.Snapshot.Prerequisites.Rivals.RefusalsKnown = true
		w.Snapshot.Prerequisites.Quotas = []*corev1.ResourceQuota{{
			ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: pods(hard)},
			Status: corev1.ResourceQuotaStatus{Hard: pods(hard), Used: pods(used)},
		}}
	}
	onlyOldHasAClaim := func(w *world) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-v1"}
		old(w).Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}
	admitted := func(w *world) {
		deployment := w.Snapshot.Deployment()
		for _, spec := range []*corev1.PodSpec{old(w), &deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec} {
			spec.Containers = []corev1.Container{{Name: "app"}}
		}
	}
	refusedJob := func(w *world, ago time.Duration) {
		w.Snapshot.Prerequisites.Rivals.Refusals = []corev1.Event{{
			InvolvedObject: corev1.ObjectReference{Kind: "Job", Name: "report"}, Message: "exceeded quota: team, requested: pods=1", LastTimestamp: rollouttest.Ago(ago),
		}}
	}
	for name, tc := range map[string]struct {
		change func(*world)
		advice string
	}{
		"all is there":           {func(*world) {}, ""},
		"Services are unread":    {func(w *world) { w.Snapshot.Prerequisites.ServicesUnread = true }, "Services may not be listed"},
		"its account is gone":    {func(w *world) { old(w).ServiceAccountName = "v1"; gone(w, "ServiceAccount", "v1") }, "ServiceAccount v1 is gone"},
		"only it needs a Secret": {func(w *world) { old(w).Containers = fromSecret(false) }, "reads Secret keys"},
		"the Secret is optional": {func(w *world) { old(w).Containers = fromSecret(true) }, "reads Secret keys"},
		"both need the Secret": {func(w *world) {
			old(w).Containers, w.Snapshot.Deployment().New.Spec.Template.Spec.Containers = fromSecret(false), fromSecret(false)
		}, "cannot see whether that still exists or has changed"},
		"only it has a PriorityClass": {func(w *world) { old(w).PriorityClassName = "high" }, "needs PriorityClass high"},
		"its pod has a finalizer":     {func(w *world) { w.Snapshot.Pods[0].Finalizers = []string{"example.com/keep"} }, "finalizer example.com/keep"},
		"the new pod has one":         {func(w *world) { w.Snapshot.Pods[1].Finalizers = []string{"example.com/keep"} }, "Pod app-new has the finalizer"},
		"only it restores a backup": {func(w *world) {
			admitted(w)
			old(w).Containers[0].Env = []corev1.EnvVar{{Name: "RESTORE_FROM_BACKUP", Value: "true"}}
		}, "sets RESTORE_FROM_BACKUP"},
		"only it forces a new cluster": {func(w *world) { admitted(w); old(w).Containers[0].Args = []string{"--force-new-cluster"} }, "sets --force-new-cluster"},
		"only it imports the data": {func(w *world) {
			onlyOldHasAClaim(w)
			old(w).InitContainers = []corev1.Container{{Name: "import", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}}
		}, "has init container import"},
		"its restore is switched off": {func(w *world) {
			admitted(w)
			old(w).Containers[0].Env = []corev1.EnvVar{{Name: "RESTORE_FROM_BACKUP", Value: "false"}, {Name: "PRESET", Value: "true"}}
		}, ""},
		"its only node is cordoned": {cordon, "node node is cordoned"},
		"another node would do":     {func(w *world) { cordon(w); spare(w) }, ""},
		"its volume may not reach that one": {func(w *world) {
			cordon(w)
			spare(w)
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
			w.Snapshot.Pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		}, "node node is cordoned"},
		"it tolerates the cordon": {func(w *world) {
			cordon(w)
			for _, pod := range w.Snapshot.Pods {
				pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			}
		}, ""},
		"a taint that only discourages": {func(w *world) {
			node(w).Spec.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectPreferNoSchedule}}
		}, ""},
		"its node has lost its devices": {func(w *world) {
			node(w).Status.Allocatable = corev1.ResourceList{"example.com/gpu": resource.MustParse("0")}
			w.Snapshot.Pods[0].Spec.Containers[0].Resources.Requests = corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}
		}, "has less example.com/gpu"},
		"only it has a claim": {onlyOldHasAClaim, ""},
		"an operator may prune that claim": {func(w *world) {
			onlyOldHasAClaim(w)
			w.Snapshot.Workload.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Store", Name: "shop"}})
		}, "so Store/shop may delete it"},
		"an operator has nothing to prune": {func(w *world) {
			w.Snapshot.Workload.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Store", Name: "shop"}})
		}, ""},
		"only it has a host path": {func(w *world) {
			old(w).Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv/v1"}}}}
		}, `needs host path "/srv/v1"`},
		"only it uses a Service's variable": {func(w *world) {
			old(w).Containers = []corev1.Container{{Args: []string{"--db=$(DB_SERVICE_HOST)"}}}
		}, "variable DB_SERVICE_HOST"},
		"only it uses the API server's variable": {func(w *world) {
			old(w).Containers = []corev1.Container{{Name: "app", Args: []string{"$(KUBERNETES_SERVICE_HOST)"}}}
			w.Snapshot.Deployment().Spec.Template.Spec.Containers = []corev1.Container{{Name: "app"}}
		}, ""},
		"a canary of another account waits too": {func(w *world) {
			canary := rollouttest.Pod("canary-1", "", rollouttest.UnreadyFor(time.Minute))
			canary.Spec.ServiceAccountName = "green"
			w.Snapshot.Prerequisites.Rivals.Neighbours = []corev1.Pod{*canary.Pod}
		}, "canary-1"},
		"only it has a scheduler":              {func(w *world) { old(w).SchedulerName = "volcano" }, "needs scheduler volcano"},
		"only it has a built-in PriorityClass": {func(w *world) { old(w).PriorityClassName = "system-cluster-critical" }, ""},
		"only it has service links":            {func(w *world) { w.Snapshot.Deployment().New.Spec.Template.Spec.EnableServiceLinks = new(false) }, "Services"},
		"only it needs a nearby pod": {func(w *world) {
			term := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "redis"}}}
			old(w).Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
		}, "the labels app=redis"},
		"its claim has another user now": {func(w *world) {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
			for user, spec := range []*corev1.PodSpec{old(w), &w.Snapshot.Deployment().New.Spec.Template.Spec} {
				spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
				spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(user))}
			}
		}, "differ in spec.securityContext"},
		"only it has a readiness gate": {func(w *world) {
			old(w).ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/registered"}}
		}, "differ in spec.readinessGates"},
		"nothing sets its readiness gate": {func(w *world) {
			w.Snapshot.Pods[0].Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/registered"}}
		}, "its controller may be down"},
		"its readiness gate is answered": {func(w *world) {
			w.Snapshot.Pods[0].Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/registered"}}
			waiter := &w.Snapshot.Pods[1].Status
			waiter.Conditions = append(waiter.Conditions, corev1.PodCondition{Type: "example.com/registered", Status: corev1.ConditionFalse})
		}, ""},
		"no quota for its lock": {func(w *world) {
			quota(w, "9", "2")
			w.Snapshot.Locks[0].Owner = w.Snapshot.Pods[0].UID
			team := w.Snapshot.Prerequisites.Quotas[0]
			team.Spec.Hard["count/configmaps"], team.Status.Used["count/configmaps"] = resource.MustParse("2"), resource.MustParse("3")
		}, "could create the lock again"},
		"only it names a Service that is gone": {func(w *world) { admitted(w); old(w).Containers[0].Args = []string{"--cache=redis:6379"} }, "address of a Service"},
		"only it names a Service that stays": {func(w *world) {
			admitted(w)
			old(w).Containers[0].Args = []string{"--cache=redis:6379"}
			w.Snapshot.Prerequisites.Services = []corev1.Service{{ObjectMeta: metav1.ObjectMeta{Name: "redis"}}}
		}, ""},
		"admission no longer mounts the token": {func(w *world) {
			admitted(w)
			w.Snapshot.Pods[0].Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "token", MountPath: "/var/run/secrets/token"}}
		}, "it gave container app a mount at /var/run/secrets/token"},
		"admission now sets a limit": {func(w *world) {
			admitted(w)
			w.Snapshot.Pods[1].Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
		}, "now gets a memory limit of 64Mi"},
		"admission adds the same to both": {func(w *world) {
			admitted(w)
			for _, pod := range w.Snapshot.Pods {
				pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "ROLE", Value: pod.Name}}
			}
		}, ""},
		"kapp may prune that claim": {func(w *world) {
			onlyOldHasAClaim(w)
			w.Snapshot.Workload.SetLabels(map[string]string{"kapp.k14s.io/app": "1"})
		}, "so kapp may delete it"},
		"only it uses the host's network": {func(w *world) { old(w).HostNetwork = true }, "differ in spec.hostNetwork"},
		"it has other name servers": {func(w *world) {
			old(w).DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{"10.0.0.53"}}
		}, "differ in spec.dnsConfig"},
		"a full quota":              {func(w *world) { quota(w, "2", "2") }, ""},
		"a quota that was lowered":  {func(w *world) { quota(w, "2", "5") }, "ResourceQuota team has no room"},
		"a Job waits for the quota": {func(w *world) { quota(w, "2", "2"); refusedJob(w, time.Minute) }, "Job report is waiting"},
		"a Job waited an hour ago":  {func(w *world) { quota(w, "2", "2"); refusedJob(w, time.Hour) }, ""},
		"the Events were not read":  {func(w *world) { quota(w, "2", "2"); w.Snapshot.Prerequisites.Rivals.RefusalsKnown = false }, "could not be read"},
		"a runner's pod is in the quota": {func(w *world) {
			quota(w, "3", "3")
			w.Snapshot.Prerequisites.Rivals.Neighbours = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "build-7"}}}
		}, "whatever created pod build-7"},
		"Pod Security only warns": {func(w *world) {
			w.Snapshot.Prerequisites.NamespaceLabels = map[string]string{"pod-security.kubernetes.io/warn": "restricted"}
		}, ""},
		"the old pod was never Ready": {func(w *world) { cordon(w); w.Snapshot.Pods[0].Status.Conditions = nil }, ""},
		"the old pod may recover":     {func(w *world) { cordon(w); rollouttest.CrashingFor(time.Hour)(&w.Snapshot.Pods[0]) }, "node node is cordoned"},
	} {
		expectWayBack(NewWithT(t), name, tc.change, tc.advice)
	}
}

// expectWayBack changes a locked-out upgrade, and expects NoWayBack with some advice, or for "" no veto.
func expectWayBack(g *WithT, name string, change func(*world), advice string) {
	w := lockedOut()
	w.Snapshot.Prerequisites = rollout.Prerequisites{
		Missing: map[rollout.Reference]bool{}, Nodes: []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node"}}},
	}
	change(w)
	if vetoes := w.decide().Verdicts[0].Vetoes; advice == "" {
		g.Expect(vetoes).To(BeEmpty(), name)
	} else {
		g.Expect(vetoes).To(HaveExactElements(And(HaveField("Reason", BeEquivalentTo("NoWayBack")), HaveField("Advice", ContainSubstring(advice)))), name)
	}
}

func TestNoDryRunIsSentForARemedyThatCouldNotStart(t *testing.T) {
	t.Parallel()
	for veto, sent := range map[string]bool{"AwaitingApproval": true, "ObserveMode": false, "Suspended": false, "Stopped": false} {
		w := lockedOut()
		causes()[v1alpha1.VetoReason(veto)](w)
		decision := w.decide()
		NewWithT(t).Expect(decision.DryRuns != nil).To(Equal(sent), veto)
	}
}

func TestHolderStaysIfItsServiceWouldNotSelectTheSuccessor(t *testing.T) {
	t.Parallel()
	for selected, vetoes := range map[string]int{"app=shop": 0, "app=shop,track=blue": 1, "role=leader": 0, "": 0} {
		g, w := NewWithT(t), lockedOut()
		deployment := w.Snapshot.Deployment()
		deployment.Old[0].Spec.Template.Labels = map[string]string{"app": "shop", "track": "blue"}
		deployment.New.Spec.Template.Labels = map[string]string{"app": "shop", "track": "green"}
		selector, err := labels.ConvertSelectorToLabelsMap(selected)
		g.Expect(err).NotTo(HaveOccurred())
		w.Snapshot.Prerequisites.Services = []corev1.Service{{Spec: corev1.ServiceSpec{Selector: selector}}}
		g.Expect(w.decide().Verdicts[0].Vetoes).To(And(HaveLen(vetoes), Not(ContainElement(Not(HaveField("Reason", v1alpha1.VetoStillServing))))), selected)
	}
}

func fromSecret(optional bool) []corev1.Container {
	source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "keys"}, Optional: &optional}
	return []corev1.Container{{Name: "app", EnvFrom: []corev1.EnvFromSource{{SecretRef: source}}}}
}

func TestServiceThatIsNewerThanTheOldPod(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		change func(*corev1.Service, *corev1.PodSpec)
		advice string
	}{
		"named like the container": {func(s *corev1.Service, _ *corev1.PodSpec) { s.Name = "app" }, "APP_PORT"},
		"named like the image":     {func(*corev1.Service, *corev1.PodSpec) {}, "SHOP_API_PORT"},
		"named like a variable":    {func(s *corev1.Service, _ *corev1.PodSpec) { s.Name = "redis" }, "REDIS_PORT"},
		"another name":             {func(s *corev1.Service, _ *corev1.PodSpec) { s.Name = "queue" }, "QUEUE_PORT"},
		"another name, from before the release": {func(s *corev1.Service, _ *corev1.PodSpec) {
			s.Name, s.CreationTimestamp = "queue", rollouttest.Ago(2*time.Hour)
		}, ""},
		"another name, for the workload's own pods": {func(s *corev1.Service, _ *corev1.PodSpec) {
			s.Name, s.Namespace, s.Spec.Selector = "shop-api-metrics", "ns", map[string]string{"metrics": "on"}
		}, ""},
		"headless":           {func(s *corev1.Service, _ *corev1.PodSpec) { s.Spec.ClusterIP = corev1.ClusterIPNone }, ""},
		"older than the pod": {func(s *corev1.Service, _ *corev1.PodSpec) { s.CreationTimestamp = rollouttest.Ago(1000 * time.Hour) }, ""},
		"made by the operator": {func(s *corev1.Service, _ *corev1.PodSpec) {
			s.OwnerReferences = []metav1.OwnerReference{{Kind: "Deployment"}}
		}, ""},
		"service links are off": {func(_ *corev1.Service, spec *corev1.PodSpec) { spec.EnableServiceLinks = new(false) }, ""},
		"the template sets it":  {func(_ *corev1.Service, spec *corev1.PodSpec) { spec.Containers[0].Env[0].Name = "SHOP_API_PORT" }, ""},
	} {
		expectWayBack(NewWithT(t), name, func(w *world) {
			service := corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "shop-api", CreationTimestamp: rollouttest.Ago(0)}}
			service.Spec.ClusterIP, w.Snapshot.Deployment().New.CreationTimestamp = "10.96.0.9", rollouttest.Ago(time.Hour)
			metav1.SetMetaDataLabel(&w.Snapshot.Pods[0].ObjectMeta, "metrics", "on")
			eachTemplate(w, func(spec *corev1.PodSpec, _ bool) {
				spec.Containers = []corev1.Container{{Name: "app", Image: "example.com/team/shop-api:1", Env: []corev1.EnvVar{{Name: "REDIS_DB"}}}}
				tc.change(&service, spec)
			})
			w.Snapshot.Prerequisites.Services = []corev1.Service{service}
		}, tc.advice)
	}
}

func TestReleaseThatIsAboutAnUnseenInput(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		annotation string
		prepare    func(*world)
		advice     string
	}{
		"a checksum":             {"checksum/config", func(*world) {}, "checksum of a configuration"},
		"a restart":              {"kubectl.kubernetes.io/restartedAt", func(*world) {}, ""},
		"a restart with a claim": {"kubectl.kubernetes.io/restartedAt", sharesData(claimOfData(), "app:1", "/data"), "only restarts the pods"},
	} {
		expectWayBack(NewWithT(t), name, func(w *world) {
			tc.prepare(w)
			deployment := w.Snapshot.Deployment()
			deployment.Spec.Template.Annotations = map[string]string{tc.annotation: "2"}
			deployment.New.Spec.Template.Annotations = deployment.Spec.Template.Annotations
		}, tc.advice)
	}
}
