# Send these to something other than Soloist alone: they are about Soloist.
groups:
  - name: soloist
    rules:
      - alert: SoloistStoreDown
        expr: soloist_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot use {{ $labels.store }}." }
      - alert: SoloistLeaseAtRisk
        expr: soloist_lease_margin_seconds < 15
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot renew its leases, and is about to stop its work." }
      - alert: SoloistAlertsNotDelivered
        expr: max by (sink) (min_over_time(soloist_outbox_depth[15m])) > 0
        labels: { severity: critical }
        annotations: { summary: "The outbox of the sink {{ $labels.sink }} has not been empty for 15 minutes." }
      - alert: SoloistJobBehind
        expr: max by (name) (soloist_job_lag_seconds) > 900
        labels: { severity: warning }
        annotations: { summary: "The job {{ $labels.name }} is more than 15 minutes behind." }
      - alert: SoloistBuildsAbandoned
        expr: sum(increase(soloist_builds_total{outcome="abandoned"}[30m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Builds were lost with their replica." }
      - alert: SoloistActorRestarted
        expr: increase(soloist_actor_restarts_total[30m]) > 0
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.actor }} actor on {{ $labels.instance }} was restarted. Read its log." }
