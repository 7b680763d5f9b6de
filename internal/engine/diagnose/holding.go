package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/cause"
	"github.com/rollout-guardian/rollout-guardian/internal/engine/rollout"
)

// These fixes to a manifest work with every deployment tool. Setting strategy.type Recreate does
// not, because server-side apply refuses it while the defaulted rollingUpdate block is there.
const (
	FixOldFirst = "set maxSurge to 0 and maxUnavailable to 100% in the Deployment's spec.strategy.rollingUpdate"
	FixNoSurge  = "set maxSurge to 0 and maxUnavailable to 1 in the Deployment's spec.strategy.rollingUpdate"
)

// holding is something that an old pod has and a new pod needs.
type holding struct {
	what   string
	holder rollout.Pod
	fix    string
	onNode bool
	// obstacle says why retiring one old pod would not be enough.
	obstacle string
	// doubt says why it is not proven that the new pod waits for the holder.
	doubt string
	// logLine is the line of the new pod's log that shows the conflict.
	logLine string
	// contested is true if any pending pod could take the resource, as with CPU or memory.
	contested bool
	// locksData is true for a file lock.
	locksData bool
}

func heldBy(holder rollout.Pod, what string) *v1alpha1.Cause {
	return cause.New(v1alpha1.CauseHeldByOldPod, "Pod/"+holder.Name, "Check that the old pod can go",
		fmt.Sprintf("Kubernetes removes %s only once a new pod is Ready, and for that the new pod needs %s.", holder.Name, what))
}

// holdingAgainst finds what an old pod holds that a waiter needs. The scheduler must name the kind of conflict, and an
// old pod must hold that same resource. Either sign alone could also mean that the waiter simply asks for too much.
func (in Input) holdingAgainst(waiter rollout.Pod, health rollout.Health, old []rollout.Pod) (holding, bool) {
	if health.State == rollout.Starting && waiter.Spec.NodeName != "" && !waiter.VolumesMounted() && !cause.IsPulling(in.Snapshot, waiter, in.Clock.Now()) {
		elsewhere := slices.DeleteFunc(slices.Clone(old), func(pod rollout.Pod) bool { return pod.Spec.NodeName == waiter.Spec.NodeName })
		return in.attachedElsewhere(waiter, elsewhere)
	}
	held, found := in.heldFromScheduler(waiter, old)
	if found && held.obstacle == "" {
		held.doubt = in.otherNeeds(waiter, held.holder)
	}
	return held, found
}

// heldFromScheduler finds a conflict that the scheduler's message names.
func (in Input) heldFromScheduler(waiter rollout.Pod, old []rollout.Pod) (holding, bool) {
	complaint := waiter.SchedulerMessage()
	if strings.Contains(complaint, string(corev1.ReadWriteOncePod)) {
		return in.claimHolding(waiter.ClaimNames(), old, corev1.ReadWriteOncePod)
	}
	for _, holder := range old {
		if port, shared := waiter.SharedHostPort(holder); shared && strings.Contains(complaint, "free ports") {
			return holding{what: "host port " + port + " on node " + holder.Spec.NodeName, holder: holder, fix: FixNoSurge, onNode: true}, true
		}
		if strings.Contains(complaint, "anti-affinity") && (waiter.Repels(holder) || holder.Repels(waiter)) {
			return holding{what: "node " + holder.Spec.NodeName + " under required anti-affinity", holder: holder, fix: FixNoSurge, onNode: true}, true
		}
		for _, name := range waiter.ExtendedResources() {
			if strings.Contains(complaint, "Insufficient "+string(name)) && slices.Contains(holder.ExtendedResources(), name) {
				return deviceHolding(waiter, holder, name), true
			}
		}
	}
	return holding{}, false
}

func deviceHolding(waiter, holder rollout.Pod, name corev1.ResourceName) holding {
	held := holding{what: string(name) + " on node " + holder.Spec.NodeName, holder: holder, fix: FixNoSurge, onNode: true}
	if needed := waiter.QuotaUsage(name); needed.Cmp(holder.QuotaUsage(name)) > 0 {
		held.obstacle = "The new pod asks for more than the old one has, so removing the old pod may not make room."
		held.fix = "add capacity, or ask for less"
	}
	return held
}

// attachedElsewhere finds a ReadWriteOnce claim that a pod cannot mount while an old pod on another node has it. The access
// mode alone proves nothing: a volume that needs no attaching, as on NFS, is not held by its node.
func (in Input) attachedElsewhere(waiter rollout.Pod, old []rollout.Pod) (holding, bool) {
	inUse, others := cause.VolumeErrors(in.Snapshot, waiter)
	if len(inUse) > 0 {
		held, found := in.claimHolding(inUse, old, corev1.ReadWriteOnce)
		if others {
			held.doubt = "Another of the new pod's volumes cannot be mounted either. Read its Events."
		}
		return held, found
	}
	held, found := in.claimHolding(waiter.ClaimNames(), old, corev1.ReadWriteOnce)
	if in.Read.Has(rollout.InputEvidence) {
		held.doubt = "No Event says that the volume is attached to another node. Kubernetes says so only once, and Events expire after an hour."
	}
	return held, found && !others
}

func (in Input) claimHolding(claims []string, old []rollout.Pod, mode corev1.PersistentVolumeAccessMode) (holding, bool) {
	for _, claim := range claims {
		modes := in.Claims[claim]
		holders := slices.DeleteFunc(slices.Clone(old), func(pod rollout.Pod) bool { return !slices.Contains(pod.ClaimNames(), claim) })
		if len(holders) == 0 || Shareable(modes) || !slices.Contains(modes, mode) {
			continue
		}
		held := holding{what: fmt.Sprintf("the %s claim %s", mode, claim), holder: holders[0], fix: FixOldFirst}
		if len(holders) > 1 {
			held.obstacle = "Several old pods use the claim, so retiring one would not free it."
		}
		return held, true
	}
	return holding{}, false
}

// Shareable reports whether a claim with these access modes can be mounted on several nodes.
func Shareable(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}
