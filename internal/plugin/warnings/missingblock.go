package warnings

import appsv1 "k8s.io/api/apps/v1"

// missingRollingUpdateBlock finds the one way to write a StatefulSet's strategy that leaves it without a partition.
func missingRollingUpdateBlock(s subject) []Warning {
	set := s.StatefulSet()
	if set == nil || s.replicas == 0 {
		return nil
	}
	if strategy := set.Spec.UpdateStrategy; strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType || strategy.RollingUpdate != nil {
		return nil
	}
	return found(SeverityNote,
		"The update strategy has type RollingUpdate and no rollingUpdate block, so a broken pod that is deleted can come back on its old revision.",
		"set spec.updateStrategy.rollingUpdate.partition to 0")
}
