apiVersion: v2
name: rollout-guardian
description: Finds Kubernetes rollouts that have deadlocked, and repairs them.
type: application
version: 0.3.0
# The one place that has the version. make generate copies it to the line above and to config/manager.
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
home: https://github.com/rollout-guardian/rollout-guardian
keywords: [statefulset, deployment, rollout, remediation]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
