# Alerts for Ropeline, scraped as the job `ropeline`. See docs/reference/monitoring.md.
groups:
  - name: ropeline
    rules:
      - alert: RopelineDown
        expr: up{job="ropeline"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Ropeline does not answer scrapes.

      - alert: RopelineFailingClosed
        expr: rate(ropeline_requests_total{outcome="unavailable"}[5m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Requests get 503 because Redis fails and a rule is set to deny.

      - alert: RopelineStoreDown
        expr: ropeline_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Redis is down or keeps failing calls, so limits are not fully shared.

      - alert: RopelineDegraded
        expr: |
          rate(ropeline_degraded_requests_total[5m])
          / sum without (outcome) (rate(ropeline_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of requests are decided without Redis.

      - alert: RopelineStoreSlow
        expr: histogram_quantile(0.99, rate(ropeline_store_duration_seconds_bucket[5m])) > 0.025
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of waits for Redis take more than 25 ms.

      - alert: RopelinePolicyStale
        expr: ropeline_policy_stale == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The policy file does not load, so an older one is in force and a restart would fail.

      - alert: RopelineEvicting
        expr: rate(ropeline_evictions_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Usage is being forgotten for lack of memory; raise --max-memory.

      - alert: RopelineFull
        expr: |
          sum without (listener, how) (rate(ropeline_connections_shed_total[5m]))
          + sum without (how) (rate(ropeline_queue_shed_total[5m]))
          + sum without (how) (rate(ropeline_forwarded_shed_total[5m]))
          + sum without (how) (rate(ropeline_buffers_shed_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Clients are turned away for lack of room; the log names the bound and who holds the most.

      - alert: RopelineRefusingMost
        expr: |
          sum without (outcome) (rate(ropeline_decisions_total{outcome=~"limited|too_costly"}[5m]))
          > sum without (outcome) (rate(ropeline_decisions_total{outcome="allowed"}[5m])) + 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Rule {{ $labels.rule }} refuses more requests than it allows.

      - alert: RopelineUpstreamFailing
        expr: |
          sum without (kind) (rate(ropeline_upstream_errors_total[5m]))
          / ignoring (outcome) rate(ropeline_requests_total{outcome="allowed"}[5m]) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The upstream fails to answer over 5% of allowed requests.

      - alert: RopelineTableFailing
        expr: |
          sum without (result) (rate(ropeline_table_calls_total{result!="answered"}[5m]))
          / sum without (result) (rate(ropeline_table_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of the calls of table {{ $labels.table }} get no answer; old rows serve, and new keys follow on_error.

      - alert: RopelineTokenKeysStale
        expr: ropeline_jwt_keys_age_seconds > 600 or (ropeline_jwt_keys_age_seconds > 30 and ropeline_jwt_keys == 0)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The keys for tokens cannot be read, so a token with a new key supplies no attributes.

      # A save that hangs never fails, and shows only in the lag. Keep that bound above --save-every.
      - alert: RopelineStateNotSaved
        expr: |
          sum without (result) (increase(ropeline_state_saves_total{result="failed"}[2m])) > 0
          or ropeline_state_lag_seconds > 600
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: The counters are not reaching --state-dir, so a restart would forget recent usage.
