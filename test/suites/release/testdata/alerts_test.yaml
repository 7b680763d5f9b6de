rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a person is needed for long
    interval: 1m
    input_series:
      - series: rollout_guardian_needs_attention{job="rollout-guardian/rollout-guardian", namespace="prod", kind="StatefulSet", workload="zk", reason="DisruptionBudget"}
        values: 1x20
      - series: rollout_guardian_needs_attention{job="rollout-guardian/rollout-guardian", namespace="prod", kind="Deployment", workload="store", reason="ReleaseHeld"}
        values: 1x20
      - series: rollout_guardian_needs_attention{job="another/guardian", namespace="other", kind="Deployment", workload="a", reason="Storm"}
        values: 1x20
    alert_rule_test:
      - {alertname: RolloutNeedsAttention, eval_time: 9m}
      - alertname: RolloutNeedsAttention
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: prod, kind: StatefulSet, workload: zk, reason: DisruptionBudget}
            exp_annotations:
              summary: "StatefulSet prod/zk needs a person: DisruptionBudget"
              description: "Run: kubectl guard explain -n prod StatefulSet/zk"
              runbook_url: https://runbook.invalid/guardian#disruptionbudget
  - name: one undo
    interval: 1m
    input_series:
      - series: rollout_guardian_remedies_total{job="rollout-guardian/rollout-guardian", type="LeaderLock", outcome="Undone"}
        values: 0x5 1x60
      - series: rollout_guardian_remedies_total{job="rollout-guardian/rollout-guardian", type="HeldResource", outcome="Succeeded"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: RolloutRemedyUndone, eval_time: 4m}
      - {alertname: RolloutRemedyUndone, eval_time: 50m}
      - alertname: RolloutRemedyUndone
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, type: LeaderLock}
            exp_annotations:
              summary: A new revision failed when it took over, and the old one was brought back
              description: "Find the workload with: kubectl guard status -A"
              runbook_url: https://runbook.invalid/guardian#undone
  - name: a pod fence for 20 minutes, and a hold for over a day
    interval: 1m
    input_series:
      - series: rollout_guardian_fences_active{job="rollout-guardian/rollout-guardian", namespace="prod", type="SplitBrain"}
        values: 1x20 stale
      - series: rollout_guardian_fences_active{job="rollout-guardian/rollout-guardian", namespace="prod", type="ReleaseLoop"}
        values: 1x1500
      - series: rollout_guardian_findings{job="rollout-guardian/rollout-guardian", namespace="prod", kind="Deployment", workload="store", type="ReleaseLoop"}
        values: 1x20
    alert_rule_test:
      - {alertname: RolloutFenceActiveTooLong, eval_time: 14m}
      - {alertname: RolloutFenceActiveTooLong, eval_time: 23h}
      - alertname: RolloutFenceActiveTooLong
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: prod, type: SplitBrain}
            exp_annotations:
              summary: A SplitBrain fence in prod has lasted too long
              description: "See what is fenced with: kubectl get rolloutfences"
              runbook_url: https://runbook.invalid/guardian#splitbrain
      - alertname: RolloutFenceActiveTooLong
        eval_time: 24h20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: prod, type: ReleaseLoop}
            exp_annotations:
              summary: A ReleaseLoop fence in prod has lasted too long
              description: "See what is fenced with: kubectl get rolloutfences"
              runbook_url: https://runbook.invalid/guardian#releaseloop
      - {alertname: HelmReleaseLoop, eval_time: 4m}
      - alertname: HelmReleaseLoop
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: prod, kind: Deployment, workload: store}
            exp_annotations:
              summary: The Helm release of Deployment prod/store is upgraded again and again
              description: "Run: kubectl guard explain -n prod Deployment/store"
              runbook_url: https://runbook.invalid/guardian#releaseloop
  - name: a failover, and then only a standby
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="rollout-guardian/rollout-guardian", pod="a"}
        values: 1x5 stale
      - series: leader_election_master_status{job="rollout-guardian/rollout-guardian", pod="b"}
        values: 0x6 1x10 0x20
    alert_rule_test:
      - {alertname: RolloutGuardianDown, eval_time: 15m}
      - alertname: RolloutGuardianDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of Rollout Guardian is seen to lead
              description: Nothing is repaired, and fences stay as they are. Check its pods, and that they are scraped.
              runbook_url: https://runbook.invalid/guardian#the-guardian-is-down
