package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/diagnose"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/gate"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest"
)

func oldSpec(w *world) *corev1.PodSpec { return &w.Snapshot.Deployment().Old[0].Spec.Template.Spec }

func claimOfData() corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
}

func hostPath(path string) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}
}

func sharesData(source corev1.VolumeSource, newImage, path string) func(*world) {
	return func(w *world) {
		deployment, mounts := w.Snapshot.Deployment(), []corev1.VolumeMount{{Name: "files", MountPath: path}}
		for _, spec := range []*corev1.PodSpec{oldSpec(w), &deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec, &w.Snapshot.Pods[1].Spec} {
			spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: source}}
			spec.Containers = []corev1.Container{{Name: "app", Image: newImage, VolumeMounts: mounts}}
		}
		oldSpec(w).Containers[0].Image = "app:1"
		w.Snapshot.Pods[1].Status.ContainerStatuses[0].RestartCount = 1 // So a further restart is no new risk to the data.
	}
}

func ranInit(init corev1.Container) func(*world) {
	return func(w *world) {
		deployment, waiter := w.Snapshot.Deployment(), w.Snapshot.Pods[1]
		for _, spec := range []*corev1.PodSpec{&deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec, &waiter.Spec} {
			spec.InitContainers = []corev1.Container{init}
		}
		waiter.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: init.Name, State: rollouttest.Exited(0, time.Second, time.Hour)}}
	}
}

func changedMain(main corev1.Container) func(*world) {
	return func(w *world) {
		deployment := w.Snapshot.Deployment()
		oldSpec(w).Containers, main.Name = []corev1.Container{{Name: "app"}}, "app"
		for _, spec := range []*corev1.PodSpec{&deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec, &w.Snapshot.Pods[1].Spec} {
			spec.Containers = []corev1.Container{main}
		}
	}
}

func neighbour(ownerKind, instance string, spec corev1.PodSpec) func(*world) {
	return func(w *world) {
		const label = "app.kubernetes.io/instance"
		metav1.SetMetaDataLabel(&w.Snapshot.Pods[0].ObjectMeta, label, "shop")
		w.Snapshot.Prerequisites.Rivals.Neighbours = []corev1.Pod{{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Name: "other", CreationTimestamp: rollouttest.Ago(0), Labels: map[string]string{label: instance},
			OwnerReferences: []metav1.OwnerReference{{Kind: ownerKind, Name: "other", Controller: new(true)}},
		}}}
	}
}

func withClaim(w *world) {
	sharesData(claimOfData(), "app:1", "/data")(w)
	holder, waiter := &w.Snapshot.Pods[0].Spec, &w.Snapshot.Pods[1].Spec
	holder.Volumes, holder.Containers = waiter.Volumes, waiter.Containers
}

func ranJob(w *world, name string, ago time.Duration) {
	job := corev1.ObjectReference{Kind: "Job", Name: name, UID: "job"}
	w.Snapshot.Prerequisites.JobEvents = []corev1.Event{{InvolvedObject: job, LastTimestamp: rollouttest.Ago(ago)}}
}

func TestWayBackAfterAMigration(t *testing.T) {
	t.Parallel()
	migrate := []corev1.Container{{Name: "run", Image: "other:2", Command: []string{"migrate", "up"}}}
	web := corev1.PodSpec{InitContainers: migrate, Containers: []corev1.Container{{Name: "web", Image: "other:2"}}}
	for name, tc := range map[string]struct {
		change func(*world)
		advice string
	}{
		"a new init container has run with its claim": {func(w *world) {
			claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
			deployment, waiter := w.Snapshot.Deployment(), w.Snapshot.Pods[1]
			for _, spec := range []*corev1.PodSpec{oldSpec(w), &deployment.Spec.Template.Spec, &deployment.New.Spec.Template.Spec, &waiter.Spec} {
				spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: claim}}
				if spec != oldSpec(w) {
					spec.InitContainers = []corev1.Container{{Name: "migrate", Image: "app:2", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}}
				}
			}
			waiter.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "migrate", State: rollouttest.Exited(0, time.Second, time.Hour)}}
		}, "may have migrated the data"},
		"its changed program has run with its claim":     {sharesData(claimOfData(), "app:2", "/data"), "may have migrated the data"},
		"its changed program has run with its host path": {sharesData(hostPath("/srv/db"), "app:2", "/data"), "host path /srv/db"},
		"the same program has run with its claim":        {sharesData(claimOfData(), "app:1", "/data"), ""},
		"the claim is scratch space":                     {sharesData(claimOfData(), "app:2", "/tmp"), ""},
		"the host path is a socket":                      {sharesData(hostPath("/run/containerd.sock"), "app:2", "/runtime"), ""},
		"a hook has run with its claim": {func(w *world) {
			sharesData(claimOfData(), "app:1", "/data")(w)
			w.Snapshot.Pods[0].Spec.Volumes = w.Snapshot.Pods[1].Spec.Volumes
			hook := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "migrate-1", CreationTimestamp: rollouttest.Ago(0)}, Spec: w.Snapshot.Pods[1].Spec}
			hook.Status.Phase = corev1.PodSucceeded
			w.Snapshot.Prerequisites.Rivals.Neighbours = []corev1.Pod{hook}
		}, "Pod migrate-1 has run with claim data"},
		"an init container has run a migration": {
			ranInit(corev1.Container{Name: "setup", Command: []string{"rails", "db:prepare"}}), "Container setup of the new revision has run",
		},
		"an init container has run a tool for migrations": {ranInit(corev1.Container{Name: "setup", Image: "flyway:11"}), "may have migrated a database"},
		"an init container has run with credentials":      {ranInit(fromSecret(true)[0]), "may have migrated a database"},
		"an init container has waited for a database":     {ranInit(corev1.Container{Name: "wait-for-db", Command: []string{"pg_isready"}}), ""},
		"a postStart hook has run a migration": {changedMain(corev1.Container{
			Lifecycle: &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: migrate[0].Command}}},
		}), "may have migrated a database"},
		"its script has run a migration first": {
			changedMain(corev1.Container{Command: []string{"sh", "-c", "alembic upgrade head && exec app"}}), "may have migrated",
		},
		"its program migrates once it leads": {changedMain(corev1.Container{Command: []string{"sh", "-c", "cd /app; exec app --migrate;"}}), ""},
		"a variable tells it to migrate":     {changedMain(corev1.Container{Env: []corev1.EnvVar{{Name: "RUN_MIGRATIONS", Value: "true"}}}), "may have migrated"},
		"a variable tells it not to":         {changedMain(corev1.Container{Env: []corev1.EnvVar{{Name: "RUN_MIGRATIONS", Value: "false"}}}), ""},
		"another workload's script has": {
			neighbour("ReplicaSet", "shop", corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Args: []string{"migrate up && serve"}}}}),
			"Pod other was created",
		},
		"a Job's pod has run a migration":  {neighbour("Job", "", corev1.PodSpec{Containers: migrate}), "Pod other was created"},
		"its release's other workload has": {neighbour("ReplicaSet", "shop", web), "Pod other was created"},
		"another release's workload has":   {neighbour("ReplicaSet", "blog", web), ""},
		"another workload's new pod has its claim": {func(w *world) {
			withClaim(w)
			neighbour("ReplicaSet", "blog", w.Snapshot.Pods[0].Spec)(w)
			w.Snapshot.Prerequisites.Rivals.Neighbours[0].Status = w.Snapshot.Pods[0].Status
		}, "has run with claim data"},
		"a migration Job has run":                {func(w *world) { ranJob(w, "shop-db-migrate", 0) }, "Job shop-db-migrate has run"},
		"a migration Job ran before the old pod": {func(w *world) { ranJob(w, "shop-db-migrate", 1000*time.Hour) }, ""},
		"another Job has run":                    {func(w *world) { ranJob(w, "certificates", 0) }, ""},
		"a deleted Job may have had its claim":   {func(w *world) { withClaim(w); ranJob(w, "pre-upgrade", 0) }, "its pods are gone"},
		"a CronJob has run beside its claim":     {func(w *world) { withClaim(w); ranJob(w, "report-29979360", 0) }, ""},
		"a Job's pod shows that it lacked the claim": {func(w *world) {
			withClaim(w)
			ranJob(w, "certificates", 0)
			owner := metav1.OwnerReference{Kind: "Job", UID: "job", Controller: new(true)}
			w.Snapshot.Prerequisites.Rivals.Neighbours = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{owner}}}}
		}, ""},
		"the Jobs' Events were not read":               {func(w *world) { w.Snapshot.Prerequisites.JobEventsUnread = true }, ""},
		"the Jobs' Events were not read, with a claim": {func(w *world) { withClaim(w); w.Snapshot.Prerequisites.JobEventsUnread = true }, "could not be read"},
	} {
		expectWayBack(NewWithT(t), name, tc.change, tc.advice)
	}
}

func TestASuspectedMigrationLastsUntilTheOldRevisionHasStartedAgain(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), lockedOut()
	job := corev1.ObjectReference{Kind: "Job", Name: "migrate"}
	w.Snapshot.Prerequisites.JobEvents = []corev1.Event{{InvolvedObject: job, LastTimestamp: rollouttest.Ago(0)}}
	w.Guard.Status.SuspectedMigration = w.decide().SuspectedMigration

	w.Snapshot.Prerequisites.JobEvents, w.Now = nil, rollouttest.Now().Add(2*time.Hour)
	g.Expect(w.decide().Verdicts[0].Vetoes).To(HaveExactElements(HaveField("Advice", ContainSubstring("Job migrate"))), "the Event has expired")

	w.Snapshot.Pods[0].Status.ContainerStatuses[0].State.Running.StartedAt = metav1.NewTime(rollouttest.Now().Add(time.Hour))
	g.Expect(w.decide()).To(And(HaveField("SuspectedMigration", BeNil()), HaveField("Remedy", Not(BeNil()))))
}

func TestSuccessorThatWouldMigrateAtItsFirstStart(t *testing.T) {
	t.Parallel()
	for script, vetoed := range map[string]bool{"migrate up && serve": true, "cd /app && serve": false} {
		w := lockedOut()
		changedMain(corev1.Container{Args: []string{script}})(w)
		w.Snapshot.Pods[1].Status.ContainerStatuses[0].State = rollouttest.WaitingFor("ContainerCreating")
		g := gate.Gate{Input: diagnose.Input{Snapshot: w.Snapshot, Guard: w.Guard, Clock: rollout.NewClock(rollouttest.Now())}}
		verdict := g.Judge(diagnose.Finding{Pod: w.Snapshot.Pods[0], Remedy: diagnose.Remedy{Kind: diagnose.HandOver, Action: v1alpha1.ActionRecreate}})
		NewWithT(t).Expect(slices.Contains(verdict.BlockedBy(), v1alpha1.VetoUntriedRevision)).To(Equal(vetoed), script)
	}
}

func TestStalePodThatRunsAnotherCommandBesideItsData(t *testing.T) {
	t.Parallel()
	for command, vetoed := range map[string]bool{
		"sleep infinity": true, "sh -c tail -f /dev/null": true, "bash": true, "sh -c while :; do sleep 30; done": true, "serve repair --all": true,
		"serve --wrong": false, "serve": false,
	} {
		pod := rollouttest.Pod("zk-0", "a", rollouttest.UnreadyFor(time.Hour))
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: claimOfData()}}
		mounts := []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		pod.Spec.Containers = []corev1.Container{{Name: "app", Command: strings.SplitN(command, " ", 3), VolumeMounts: mounts}}
		w := newWorld(rollouttest.StatefulSet(1, "b", "b", pod))
		w.Snapshot.Workload.Template().Spec.Containers = []corev1.Container{{Name: "app", Args: []string{"serve", "--right"}}}
		NewWithT(t).Expect(slices.Contains(w.decide().Verdicts[0].BlockedBy(), v1alpha1.VetoMayBeRecovering)).To(Equal(vetoed), command)
	}
}
