# The chart fills in RUNBOOK, and in SCRAPED the labels of this installation's pods.
groups:
  - name: rollout-guardian
    rules:
      - alert: RolloutNeedsAttention
        expr: max by (namespace, kind, workload, reason) (rollout_guardian_needs_attention{SCRAPED, reason!="ReleaseHeld"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }} needs a person: {{ $labels.reason }}"
          description: "Run: kubectl guard explain -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.workload }}"
          runbook_url: "RUNBOOK#{{ $labels.reason | toLower }}"
      - alert: RolloutRemedyMade
        # A time needs no earlier sample, as the increase of a counter does, and the next leader reports it too.
        expr: >-
          time() - max by (namespace, kind, workload) (rollout_guardian_last_remedy_timestamp_seconds{SCRAPED, outcome="Succeeded"}) < 15 * 60
        labels: {severity: info}
        annotations:
          summary: "The guardian made a remedy for {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }}"
          description: "Run: kubectl guard explain -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.workload }}"
          runbook_url: "RUNBOOK#a-remedy-was-made"
      - alert: RolloutRemedyUndone
        expr: sum by (type) (increase(rollout_guardian_remedies_total{SCRAPED, outcome="Undone"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A new revision failed when it took over, and the old one was brought back"
          description: "Find the workload with: kubectl guard status -A"
          runbook_url: "RUNBOOK#undone"
      - alert: RolloutFenceActiveTooLong
        # A pod fence should last for one grace period. A hold is meant to last until the fix.
        expr: >-
          max by (namespace, type) (rollout_guardian_fences_active{SCRAPED, type="SplitBrain"}) > 0
          or max by (namespace, type) (rollout_guardian_fences_active{SCRAPED})
          and max by (namespace, type) (rollout_guardian_fences_active{SCRAPED} offset 1d)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.type }} fence in {{ $labels.namespace }} has lasted too long"
          description: "See what is fenced with: kubectl get rolloutfences"
          runbook_url: "RUNBOOK#{{ $labels.type | toLower }}"
      - alert: HelmReleaseLoop
        expr: max by (namespace, kind, workload) (rollout_guardian_findings{SCRAPED, type="ReleaseLoop"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The Helm release of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }} is upgraded again and again"
          description: "Run: kubectl guard explain -n {{ $labels.namespace }} {{ $labels.kind }}/{{ $labels.workload }}"
          runbook_url: "RUNBOOK#releaseloop"
      - alert: RolloutNotificationsFailing
        expr: >-
          max by (destination) (rollout_guardian_notifications_failing{SCRAPED}) > 0
          or sum by (destination) (increase(rollout_guardian_notifications_total{SCRAPED, result="Dropped"}[1h])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Notifications to {{ $labels.destination }} cannot be delivered"
          description: "The guardian's log and the Events of its notifications Secret say why. Remedies go on."
          runbook_url: "RUNBOOK#notifications-are-not-delivered"
      - alert: RolloutNotificationsMisconfigured
        expr: max by (object) (rollout_guardian_notifications_misconfigured{SCRAPED}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.object }} of the guardian's notifications cannot be used"
          description: "The guardian's log and the Events of its notifications Secret say why. Remedies go on."
          runbook_url: "RUNBOOK#notifications-are-misconfigured"
      - alert: RolloutGuardianDown
        expr: absent(leader_election_master_status{SCRAPED} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No replica of Rollout Guardian is seen to lead"
          description: "Nothing is repaired, and fences stay as they are. Check its pods, and that they are scraped."
          runbook_url: "RUNBOOK#the-guardian-is-down"
