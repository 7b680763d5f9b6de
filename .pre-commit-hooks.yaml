- id: kubectl-guard
  name: Check rollouts for deadlocks
  description: Warns of Deployments, StatefulSets and DaemonSets whose next rollout could never finish.
  language: golang
  entry: kubectl-guard scan --strict
  args: [--filename=.]
  files: (?i)\.(ya?ml|json|tpl)$
  # A workload's claims, budgets and quotas are often in files that did not change.
  pass_filenames: false
