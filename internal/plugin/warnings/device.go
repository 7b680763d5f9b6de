package warnings

import (
	"fmt"
	"regexp"
)

// plentiful matches extended resources of which a node offers many: shared device files, network
// addresses, and shares of processor, memory or a GPU.
var plentiful = regexp.MustCompile(`(?i)(^|\.)kubernetes\.io/|^devices\.kubevirt\.io/|^vpc\.amazonaws\.com/(pod-eni|PrivateIPv4Address)|^networking\.gke\.io|` +
	`^sgx\.intel\.com/|[/_-](fuse|tun|kvm)$|shared|mem(ory)?(-percentage)?$|cores?$`)

// exclusiveDevice finds a device of which a rollout needs one more than the workload uses.
func exclusiveDevice(s subject) []Warning {
	if !s.needsSparePlace() {
		return nil
	}
	needs := func(device string) []Warning {
		outcome := "and would wait forever unless one is spare."
		if s.onOneNode() {
			outcome = "and would wait forever unless their node has one to spare."
		}
		return found(SeverityWarning, fmt.Sprintf("A new pod needs %s while the old pods keep theirs, %s", device, outcome), s.fixNoSurge())
	}
	for _, name := range s.podWithRequests().ExtendedResources() {
		if !plentiful.MatchString(string(name)) {
			return needs("a device of " + string(name))
		}
	}
	for _, claim := range s.pod.Spec.ResourceClaims {
		if claim.ResourceClaimTemplateName != nil { // Pods that name one ResourceClaim share its device.
			return needs("a device of ResourceClaimTemplate " + *claim.ResourceClaimTemplateName)
		}
	}
	return nil
}
