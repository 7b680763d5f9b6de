package observe

import (
	"context"
	"regexp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// Bounds on what is read for one stalled workload.
const (
	evidenceTimeout = 10 * time.Second
	mostPods        = 5
	mostPerPod      = 8 // Claims, and ConfigMaps or Secrets.
	mostEvents      = 500
	mostNodes       = 100
	mostVolumes     = 500
	mostServices    = 500
)

// evidenceSource is read only when a review asks for it, and nothing of it is cached. It also reads
// pods, nodes, claims, Services, ConfigMaps and ServiceAccounts, which other sources list.
func evidenceSource() Source {
	storage := Resource{ClusterScoped: true, Verbs: []string{"list"}, Scan: ScanByName, Optional: true}
	return Source{
		Input: rollout.InputEvidence, Needed: func(Query) bool { return false }, LiveOnly: true, Read: Observer.readEvidence,
		Resources: []Resource{
			resourceOf[corev1.Event](corev1.SchemeGroupVersion, nil, Resource{Verbs: []string{"list"}, Scan: ScanByName, Optional: true}),
			resourceOf[appsv1.ControllerRevision](appsv1.SchemeGroupVersion, nil, Resource{Verbs: []string{"list"}, Scan: ScanByName}),
			resourceOf[corev1.PersistentVolume](corev1.SchemeGroupVersion, nil, storage),
			resourceOf[storagev1.StorageClass](storagev1.SchemeGroupVersion, nil, storage),
		},
	}
}

// gatherer collects the evidence about one workload.
type gatherer struct {
	Observer
	Query

	evidence rollout.Evidence
	// eventsOf has the objects whose Events have been read, as Kind/name.
	eventsOf map[string]bool
	// services has the Services that have been listed, by namespace.
	services map[string][]corev1.Service
	// storageIsRead is true once the volumes and their classes have been asked for.
	storageIsRead bool
}

// readEvidence never fails. What cannot be read is named in Evidence.Unread, and the cause is looked for without it.
func (o Observer) readEvidence(ctx context.Context, q Query) (fill, error) {
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	g := &gatherer{Observer: o, Query: q, eventsOf: map[string]bool{}, services: map[string][]corev1.Service{}, evidence: rollout.Evidence{
		Claims: map[string]*corev1.PersistentVolumeClaim{}, Config: map[rollout.Reference]rollout.ConfigState{},
		StaleConfig: map[rollout.Reference]rollout.ConfigState{},
		Logs:        map[rollout.ContainerID]string{}, Free: map[string]corev1.ResourceList{}, EventsOf: map[string]bool{},
		WorkingLogs: map[string]string{}, Dependencies: map[rollout.ContainerID][]rollout.Dependency{}, NodesOfPods: map[string]*corev1.Node{},
	}}
	g.aboutWorkload(ctx)
	pods := q.podsInQuestion()
	pods = pods[:min(len(pods), mostPods)]
	for _, pod := range pods {
		g.aboutPod(ctx, pod)
	}
	g.readDeparted(ctx)
	for _, pod := range pods { // These come last, since a kubelet may be slow to answer.
		g.readLog(ctx, pod)
	}
	sortByTime(g.evidence.Events)
	return func(snapshot *rollout.Snapshot) { snapshot.Evidence = g.evidence }, nil
}

func sortByTime(events []corev1.Event) {
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return rollout.EventTime(&a).Compare(rollout.EventTime(&b)) })
}

// podsInQuestion returns the pods in Focus. During a remedy that rests on evidence, the failing pods of the
// target revision come first, since the cache may not have the pod that the remedy has just restarted.
func (q Query) podsInQuestion() []rollout.Pod {
	remedy := q.Guard.Status.Remedy
	if remedy == nil || !remedy.Evidence.Unwatched {
		return q.PodsWhere(func(pod rollout.Pod) bool { return slices.Contains(q.Focus, pod.UID) })
	}
	failing := slices.DeleteFunc(q.TargetPods(), func(pod rollout.Pod) bool { return pod.Health(time.Now()).State == rollout.Working })
	if i := slices.IndexFunc(failing, func(pod rollout.Pod) bool { return pod.UID == remedy.PodUID }); i > 0 {
		failing[0], failing[i] = failing[i], failing[0] // Only the first few are read.
	}
	return append(failing, q.PodsWhere(func(pod rollout.Pod) bool {
		return slices.Contains(q.Focus, pod.UID) && !slices.ContainsFunc(failing, pod.Is)
	})...)
}

// worked reports whether a read succeeded. If the read failed, it records what could not be read.
func (g *gatherer) worked(what string, err error) bool {
	if client.IgnoreNotFound(err) != nil && !slices.Contains(g.evidence.Unread, what) {
		g.evidence.Unread = append(g.evidence.Unread, what)
	}
	return err == nil
}

func (g *gatherer) get(ctx context.Context, what, name string, into client.Object) bool {
	return g.worked(what, g.reader.Get(ctx, types.NamespacedName{Namespace: g.Query.Guard.Namespace, Name: name}, into))
}

func (g *gatherer) aboutWorkload(ctx context.Context) {
	workload, here := g.Query.Workload, client.InNamespace(g.Query.Guard.Namespace)
	g.readEvents(ctx, string(workload.Target().Kind), workload.GetName())
	if g.Owner() != nil {
		return
	}
	if deployment := g.Deployment(); deployment != nil {
		for _, set := range deployment.Sets() {
			if int(rollout.WantedPods(set)) != len(g.ActivePodsOf(set.Name)) {
				g.readEvents(ctx, "ReplicaSet", set.Name)
			}
		}
		return
	}
	g.readRevisions(ctx)
	// A pod that the kubelet refused is deleted at once, and only its Events are left.
	if event := g.evidence.LastEvent(workload, rollout.WithReason("FailedDaemonPod")); event != nil {
		if name := failedDaemonPod.FindStringSubmatch(event.Message); name != nil {
			g.readEvents(ctx, "Pod", name[1])
		}
	}
	// A StatefulSet may have made the next pod of that name already.
	if next, found := g.FindPod(func(pod rollout.Pod) bool { return pod.Active() && pod.Status.StartTime == nil }); found {
		g.readEvents(ctx, "Pod", next.Name)
	}
	if missing := workload.Gap(g.Pods).MissingNames; len(missing) > 0 {
		g.readEvents(ctx, "Pod", missing[0])
		var pods corev1.PodList
		g.worked("Pods", g.reader.List(ctx, &pods, here, client.MatchingFields{metav1.ObjectNameField: missing[0]}))
		for i := range pods.Items {
			if pod := &pods.Items[i]; pod.Name == missing[0] && !metav1.IsControlledBy(pod, workload) {
				g.evidence.Namesake = pod
			}
		}
	}
}

// readRevisions finds the ControllerRevisions by the workload's selector. If they lack labels, as in a trimmed dump, it reads the revisions in use by name.
func (g *gatherer) readRevisions(ctx context.Context) {
	workload := g.Query.Workload
	read := func(which client.ListOption, keep func(*appsv1.ControllerRevision) bool) {
		var list appsv1.ControllerRevisionList
		g.worked("ControllerRevisions", g.reader.List(ctx, &list, client.InNamespace(workload.GetNamespace()), which))
		for i := range list.Items {
			if keep(&list.Items[i]) {
				g.evidence.Revisions = append(g.evidence.Revisions, &list.Items[i])
			}
		}
	}
	if selector, err := metav1.LabelSelectorAsSelector(workload.Selector()); err == nil {
		read(client.MatchingLabelsSelector{Selector: selector}, func(r *appsv1.ControllerRevision) bool { return metav1.IsControlledBy(r, workload) })
	}
	if len(g.evidence.Revisions) > 0 || g.StatefulSet() == nil {
		return
	}
	inUse := sets.New(workload.TargetRevision())
	for _, pod := range g.OldPods() {
		inUse.Insert(pod.Revision)
	}
	for _, name := range sets.List(inUse) {
		read(client.MatchingFields{metav1.ObjectNameField: name}, func(r *appsv1.ControllerRevision) bool { return r.Name == name })
	}
}

var failedDaemonPod = regexp.MustCompile(`daemon pod [^/ ]+/([a-z0-9.-]+)`)

func (g *gatherer) aboutPod(ctx context.Context, pod rollout.Pod) {
	g.readEvents(ctx, "Pod", pod.Name)
	if !pod.Active() {
		return
	}
	claims := pod.AllClaimNames()
	for _, name := range claims[:min(len(claims), mostPerPod)] {
		if claim := (&corev1.PersistentVolumeClaim{}); pod.Status.Phase == corev1.PodPending && g.get(ctx, "PersistentVolumeClaims", name, claim) {
			if g.evidence.Claims[name] = claim; claim.Status.Phase != corev1.ClaimBound {
				g.readEvents(ctx, rollout.KindClaim, name)
				g.readStorage(ctx)
			}
		}
	}
	if pod.Spec.NodeName == "" {
		g.readNodes(ctx, pod)
		return
	}
	if node := (&corev1.Node{}); pod.NodeUnreachable && g.reader.Get(ctx, types.NamespacedName{Name: pod.Spec.NodeName}, node) == nil {
		g.evidence.NodesOfPods[node.Name] = node
	}
	if pod.Revision == g.Query.Workload.TargetRevision() {
		g.readConfig(ctx, pod)
	} else if pod.Running() {
		g.readConfigInto(ctx, pod, g.evidence.StaleConfig)
	}
}

// readEvents filters the Events itself, because a reader of files ignores field selectors. It leaves out
// the guardian's own Events, which would otherwise be quoted as what Kubernetes said.
func (g *gatherer) readEvents(ctx context.Context, kind, name string) {
	if g.eventsOf[kind+"/"+name] {
		return
	}
	g.eventsOf[kind+"/"+name] = true
	var list corev1.EventList
	read := g.worked("Events", g.reader.List(ctx, &list, client.InNamespace(g.Query.Guard.Namespace), client.Limit(mostEvents),
		client.MatchingFields{"involvedObject.kind": kind, "involvedObject.name": name}))
	if kind == "Pod" {
		g.evidence.EventsOf[name] = read && list.Continue == ""
	}
	for i := range list.Items {
		if event := &list.Items[i]; event.InvolvedObject.Kind == kind && event.InvolvedObject.Name == name && event.ReportingController != v1alpha1.FieldManager {
			g.evidence.Events = append(g.evidence.Events, *event)
		}
	}
}

// readStorage reads the volumes that an unbound claim could get.
func (g *gatherer) readStorage(ctx context.Context) {
	if g.storageIsRead {
		return
	}
	var volumes corev1.PersistentVolumeList
	var classes storagev1.StorageClassList
	read := g.worked("PersistentVolumes", g.reader.List(ctx, &volumes, client.Limit(mostVolumes)))
	read = g.worked("StorageClasses", g.reader.List(ctx, &classes, client.Limit(mostVolumes))) && read
	g.storageIsRead, g.evidence.Volumes, g.evidence.StorageClasses = true, volumes.Items, classes.Items
	// No volumes and no classes at all may mean that a dump left them out.
	g.evidence.AllVolumes = read && volumes.Continue == "" && len(volumes.Items)+len(classes.Items) > 0
}
