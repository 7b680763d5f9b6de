package cause

import "github.com/rollout-guardian/rollout-guardian/api/v1alpha1"

// schedulerReasons are the messages of the scheduler's plugins. Those that it runs last come first, since a
// node that gets that far has passed the others.
func schedulerReasons() []pattern {
	return []pattern{
		{
			v1alpha1.CauseMissingClaim, `persistentvolumeclaim "` + name + `" (not found|is being deleted|bound to non-existent)`,
			"PersistentVolumeClaim/${1}", "PersistentVolumeClaim ${1} cannot be used",
			"Create the claim, or correct claimName.", "Create claim ${1}",
		},
		{
			v1alpha1.CauseDeviceUnavailable, `(?i)resource ?claim|cannot allocate all claims|device ?class`,
			"", "A device that it claims cannot be allocated",
			"Check its ResourceClaims, their DeviceClass and its driver.", "Check the ResourceClaim",
		},
		{
			v1alpha1.CausePodAffinity, `didn't match pod affinity rules`,
			"", "No node has the pods that it must be near",
			"Start those pods, or relax the podAffinity.", "Start the pods it needs",
		},
		{
			v1alpha1.CausePodAntiAffinity, `anti-affinity rules`,
			"", "Pod anti-affinity keeps it off every node that fits",
			"Add a node, or make the rule preferred.", "Add a node",
		},
		{
			v1alpha1.CauseTopologySpread, `topology spread constraints \(missing required label\)`,
			"", "The nodes lack the label of its topology spread",
			"Label the nodes, or correct topologyKey.", "Label the nodes",
		},
		{
			v1alpha1.CauseTopologySpread, `topology spread constraints`,
			"", "It would break its topology spread on every node that fits",
			"Add a node in the domain that has too few pods, or use ScheduleAnyway.", "Add a node in that domain",
		},
		{
			v1alpha1.CauseVolumeUnreachable, `volume node affinity conflict|PersistentVolume's node affinity|no available volume zone|max volume count|non-existent pv`,
			"", "No node that fits can reach or take its volume",
			"Make room on a node where the volume is, and check that the node has the labels that the volume requires.", "Make room near the volume",
		},
		{
			v1alpha1.CauseClaimNotBound, `unbound immediate|didn't find available persistent volumes|enough free storage|waiting for ephemeral volume`,
			"", "Its claim gets no volume",
			"Check the claim's provisioner, or create a PersistentVolume that fits.", "Provide a volume",
		},
		{
			v1alpha1.CauseVolumeInUse, `ReadWriteOncePod|no available disk`,
			"", "Another pod has its volume",
			"Stop that pod, or use another claim.", "Free the volume",
		},
		{
			v1alpha1.CauseInsufficientResources, `Insufficient |Too many pods`,
			"", "No node that fits has room for it",
			"Add capacity, remove other pods, or lower the requests.", "Add capacity",
		},
		{
			v1alpha1.CauseHostPortInUse, `free ports`,
			"", "Another pod has its host port on every node that fits",
			"Remove that pod, choose another port, or add a node.", "Free the host port",
		},
		{
			v1alpha1.CauseNodeSelectorMismatch, `node affinity|requested node name|pod affinity terms conflict|required features`,
			"", "No node that would take it matches its node selector or affinity",
			"Correct the selector, or add or label a node.", "Provide a matching node",
		},
		{
			v1alpha1.CauseUntoleratedTaint, `taint`,
			"", "The nodes have a taint that it does not tolerate",
			"Remove what causes the taint, or add a toleration.", "Remove or tolerate the taint",
		},
		{
			v1alpha1.CauseNodeCordoned, `were unschedulable`,
			"", "The nodes are cordoned",
			"Uncordon one, or add a node.", "Uncordon a node",
		},
		{
			v1alpha1.CauseUnschedulable, ``,
			"", "The scheduler finds no node for it",
			"Remove that reason, and the scheduler tries again by itself.", "Provide a node",
		},
	}
}
