rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: the first remedy ever, and a failover five minutes later
    interval: 1m
    input_series:
      - series: rollout_guardian_last_remedy_timestamp_seconds{job="rollout-guardian/rollout-guardian", pod="a", namespace="prod", kind="StatefulSet", workload="zk", outcome="Succeeded"}
        values: _x30 1790x4 stale
      - series: rollout_guardian_last_remedy_timestamp_seconds{job="rollout-guardian/rollout-guardian", pod="b", namespace="prod", kind="StatefulSet", workload="zk", outcome="Succeeded"}
        values: _x35 1790x30
      - series: rollout_guardian_last_remedy_timestamp_seconds{job="rollout-guardian/rollout-guardian", pod="b", namespace="prod", kind="StatefulSet", workload="old", outcome="Succeeded"}
        values: _x35 60x30
      - series: rollout_guardian_last_remedy_timestamp_seconds{job="rollout-guardian/rollout-guardian", pod="b", namespace="prod", kind="StatefulSet", workload="kept", outcome="Cancelled"}
        values: _x35 1790x30
    alert_rule_test:
      - {alertname: RolloutRemedyMade, eval_time: 29m}
      - alertname: RolloutRemedyMade
        eval_time: 30m
        exp_alerts: &made
          - exp_labels: {severity: info, namespace: prod, kind: StatefulSet, workload: zk}
            exp_annotations:
              summary: The guardian made a remedy for StatefulSet prod/zk
              description: "Run: kubectl guard explain -n prod StatefulSet/zk"
              runbook_url: https://runbook.invalid/guardian#a-remedy-was-made
      - {alertname: RolloutRemedyMade, eval_time: 40m, exp_alerts: *made}
      - {alertname: RolloutRemedyMade, eval_time: 45m}
  - name: one destination is down, one stumbles, and one has a notification dropped
    interval: 1m
    input_series:
      - series: rollout_guardian_notifications_failing{job="rollout-guardian/rollout-guardian", destination="down"}
        values: 1x20 0x100
      - series: rollout_guardian_notifications_failing{job="rollout-guardian/rollout-guardian", destination="stumbles"}
        values: 1x5 0 1x5 0x100
      - series: rollout_guardian_notifications_total{job="rollout-guardian/rollout-guardian", destination="stumbles", result="Delivered"}
        values: 0+1x120
      - series: rollout_guardian_notifications_total{job="rollout-guardian/rollout-guardian", destination="refuses", result="Dropped"}
        values: 0x20 1x100
    alert_rule_test:
      - {alertname: RolloutNotificationsFailing, eval_time: 9m}
      - alertname: RolloutNotificationsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, destination: down}
            exp_annotations:
              summary: Notifications to down cannot be delivered
              description: The guardian's log and the Events of its notifications Secret say why. Remedies go on.
              runbook_url: https://runbook.invalid/guardian#notifications-are-not-delivered
      - alertname: RolloutNotificationsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, destination: refuses}
            exp_annotations:
              summary: Notifications to refuses cannot be delivered
              description: The guardian's log and the Events of its notifications Secret say why. Remedies go on.
              runbook_url: https://runbook.invalid/guardian#notifications-are-not-delivered
      - {alertname: RolloutNotificationsFailing, eval_time: 90m}
  - name: a bad edit of the Secret that is not put right
    interval: 1m
    input_series:
      - series: rollout_guardian_notifications_misconfigured{job="rollout-guardian/rollout-guardian", object="Secret"}
        values: 1x20
      - series: rollout_guardian_notifications_misconfigured{job="rollout-guardian/rollout-guardian", object="Ledger"}
        values: 0x20
    alert_rule_test:
      - {alertname: RolloutNotificationsMisconfigured, eval_time: 9m}
      - alertname: RolloutNotificationsMisconfigured
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, object: Secret}
            exp_annotations:
              summary: The Secret of the guardian's notifications cannot be used
              description: The guardian's log and the Events of its notifications Secret say why. Remedies go on.
              runbook_url: https://runbook.invalid/guardian#notifications-are-misconfigured
