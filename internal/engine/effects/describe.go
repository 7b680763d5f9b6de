package effects

import "fmt"

func (e EvictPod) String() string    { return "evict pod " + e.Pod.Name }
func (e DeletePod) String() string   { return "delete pod " + e.Pod.Name }
func (e FreeLease) String() string   { return "clear the holder of Lease " + e.Lease.Name }
func (e DeleteLease) String() string { return "delete Lease " + e.Lease.Name }
func (e ScaleDown) String() string {
	return fmt.Sprintf("scale ReplicaSet %s down to %d", e.ReplicaSet.Name, e.Replicas)
}

func (e Rescale) String() string {
	return fmt.Sprintf("scale ReplicaSet %s to %d", e.ReplicaSet.Name, e.Replicas)
}

func (e SetOwners) String() string { return "change the controller of ReplicaSet " + e.ReplicaSet.Name }

func (e SetFinalizers) String() string {
	return fmt.Sprintf("set the finalizers of ReplicaSet %s to %v", e.ReplicaSet.Name, e.Finalizers)
}

func (e RetryCreation) String() string {
	if e.Stamp == "" {
		return "remove the guardian's annotation from ReplicaSet " + e.ReplicaSet.Name
	}
	return "make ReplicaSet " + e.ReplicaSet.Name + " try again to create its pods"
}

func (e LabelFallback) String() string {
	if e.Value == "" {
		return "remove the guardian's label from ReplicaSet " + e.ReplicaSet.Name
	}
	return "label ReplicaSet " + e.ReplicaSet.Name + " as the one to go back to"
}

func (e Nudge) String() string {
	return fmt.Sprintf("annotate %s/%s to wake its operator", e.Resource, e.Owner.Name)
}

func (e DeleteSecrets) String() string {
	return fmt.Sprintf("delete up to %d leaked Secrets", len(e.Secrets))
}
func (e StopController) String() string { return "scale Deployment " + e.Deployment + " to 0" }
func (e PutFence) String() string       { return "write RolloutFence " + e.Spec.Name() }
func (e DeleteFence) String() string    { return "delete RolloutFence " + e.Fence.Name }

func (e CreateReplicaSet) String() string {
	return "create ReplicaSet " + e.ReplicaSet.Name + " to check the old revision"
}

func (e DeleteReplicaSet) String() string {
	if e.Orphan {
		return "delete ReplicaSet " + e.ReplicaSet.Name + " and keep its pods"
	}
	if e.PodsFirst {
		return "delete ReplicaSet " + e.ReplicaSet.Name + " and its pods"
	}
	return "delete ReplicaSet " + e.ReplicaSet.Name
}

func (e CheckAccess) String() string {
	return fmt.Sprintf("check that ServiceAccount %s may %s %s", e.ServiceAccount, e.Access.Verb, e.Access.Resource)
}

func (e SetDeploymentStatus) String() string {
	return "write the status of Deployment " + e.Deployment.Name
}

func (e SetStatefulSetConditions) String() string {
	return "write the status of StatefulSet " + e.StatefulSet.Name
}
