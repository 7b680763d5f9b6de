package sim

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

// The names and times are those of test/harness/stage, so that a schedule can be played there too.
const (
	namespace = "sim"
	name      = "app"
	lockName  = "app-lock"
	// sharedName is that of the ConfigMap and of the Secret that all releases read.
	sharedName = "shared"

	gracePeriod    = 5 * time.Second
	livenessBudget = 8 * time.Second
	leaseDuration  = 15 * time.Second
	slowStartTime  = 6 * time.Second
	longInitTime   = 125 * time.Second
	longStartTime  = 100 * time.Second
	startupBudget  = 2 * time.Minute

	unreadyAfter = 90 * time.Second
	// annotationRelease names the release in a template.
	annotationRelease = "release"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// MinReadySeconds is the workload's minReadySeconds.
func (s Setup) MinReadySeconds() int32 {
	if s.MinReady {
		return 5
	}
	return 0
}

// install creates the cluster and the workload, with a release that works.
func (w *world) install() {
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	w.create(&corev1.ServiceAccount{ObjectMeta: named("default")})
	for i := range w.Replicas {
		w.create(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{corev1.LabelHostname: fmt.Sprint("node-", i)}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	if w.Budget {
		spec := policyv1.PodDisruptionBudgetSpec{Selector: selector(), MaxUnavailable: new(intstr.FromInt32(1))}
		w.create(&policyv1.PodDisruptionBudget{ObjectMeta: named(name), Spec: spec})
	}
	w.installInputs()
	if w.hasQuota() {
		w.installQuota()
	}
	if w.NarrowRole {
		w.create(&coordinationv1.Lease{ObjectMeta: named(lockName)})
	}
	if w.Workload == Members {
		w.create(w.statefulSetManifest())
	} else {
		w.create(w.deploymentManifest())
	}
	w.apply(w.newRelease(Works, ""))
}

func (s Setup) statefulSetManifest() *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: named(name), Spec: appsv1.StatefulSetSpec{
		Replicas: &s.Replicas, Selector: selector(), MinReadySeconds: s.MinReadySeconds(), PodManagementPolicy: appsv1.OrderedReadyPodManagement,
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
			Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32)},
		},
	}}
	if s.Parallel {
		set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	}
	return set
}

func (s Setup) deploymentManifest() *appsv1.Deployment {
	quarter := intstr.FromString("25%")
	deployment := &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &s.Replicas, Selector: selector(), RevisionHistoryLimit: new(int32(10)),
		Strategy: appsv1.DeploymentStrategy{
			Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &quarter, MaxUnavailable: &quarter},
		},
	}}
	s.Adjust(&deployment.Spec)
	return deployment
}

// Adjust gives a Deployment with Kubernetes' defaults the set-up's options.
func (s Setup) Adjust(spec *appsv1.DeploymentSpec) {
	if spec.MinReadySeconds = s.MinReadySeconds(); s.NoHistory {
		spec.RevisionHistoryLimit = new(int32)
	}
	if s.OneUnavailable {
		spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1))
	}
}

func (s Setup) template(r *release) corev1.PodTemplateSpec {
	probe := func(failures int32) *corev1.Probe {
		return &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 1, FailureThreshold: failures}
	}
	container := corev1.Container{Name: "app", Image: r.image(), ReadinessProbe: probe(3)}
	for _, name := range []string{r.config, sharedName} {
		source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{ConfigMapRef: source})
	}
	if s.Secret {
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: sharedName}}
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{SecretRef: source})
	}
	if s.Liveness {
		container.LivenessProbe = probe(int32(livenessBudget / time.Second))
	}
	if r.behaviour == LongStart {
		container.StartupProbe = probe(int32(startupBudget / time.Second))
	}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector().MatchLabels, Annotations: map[string]string{annotationRelease: r.name}},
		Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(gracePeriod / time.Second)), Containers: []corev1.Container{container}},
	}
	s.addExtras(&template.Spec)
	if r.behaviour == LongInit {
		template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: container.Image}} // Nothing tells the guardian that it migrates.
	}
	if s.Workload == OnePerNode {
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector()}},
		}}
	}
	return template
}

// addExtras adds the exporter and the emptyDirs.
func (s Setup) addExtras(spec *corev1.PodSpec) {
	mount := func(name, path string) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
	if s.Scratch {
		mount("work", "/tmp")
	}
	if s.Data {
		mount("files", "/srv/files")
	}
	if s.Exporter {
		spec.Containers = append(spec.Containers, corev1.Container{Name: "exporter", Image: "exporter", ReadinessProbe: spec.Containers[0].ReadinessProbe})
	}
}

// GuardSettings are those of the workload's guard. It may repair each kind of deadlock that is modelled.
func (s Setup) GuardSettings() v1alpha1.Settings {
	settings := v1alpha1.Settings{StuckAfter: v1alpha1.Duration(s.stuckAfter().String()), VerifyTimeout: "30s", MaxAttempts: new(int32(3))}
	if s.Patient {
		settings.VerifyTimeout = "2m"
	}
	settings.StaleRevision.UnreadyAfter = v1alpha1.Duration(unreadyAfter.String())
	switch s.Workload {
	case Lease:
		settings.LeaderLock.LockRef = &v1alpha1.LockReference{Kind: v1alpha1.LockLease, Name: lockName}
	case OnePerNode, FullQuota:
		settings.HeldResource.Action = v1alpha1.ActionRecreate
	case Members, LeaderForLife:
	}
	return settings
}

func (s Setup) guardManifest() *v1alpha1.RolloutGuard {
	target := v1alpha1.TargetReference{Kind: v1alpha1.KindDeployment, Name: name}
	if s.Workload == Members {
		target.Kind = v1alpha1.KindStatefulSet
	}
	return &v1alpha1.RolloutGuard{ObjectMeta: named(name), Spec: v1alpha1.RolloutGuardSpec{TargetRef: target, Settings: s.GuardSettings()}}
}
