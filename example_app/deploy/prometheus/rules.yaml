# `messaging_destination_name` is the job type. `job`, `namespace` and `pod` come from the scrape.
groups:
  - name: zeebe-autoscaling
    rules:
      - record: pod:zeebe_slots_used:ratio
        expr: max by (namespace, pod) (avg_over_time(zeebe_jobs_in_flight[2m]) / zeebe_jobs_capacity)

  - name: zeebe-workers
    rules:
      - alert: ZeebeIncidentRaised
        # A counter may be seen for the first time at 1, and increase() does not count that.
        expr: |
          sum by (job, messaging_destination_name) (
            increase(zeebe_jobs_incidents_total[10m]) > 0
            or (zeebe_jobs_incidents_total unless zeebe_jobs_incidents_total offset 10m) > 0
          )
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.messaging_destination_name }} job has no retries left, and its process waits for a person."

      - alert: ZeebeJobsFailing
        expr: |
          sum by (job, messaging_destination_name) (rate(zeebe_jobs_failed_total[5m]))
          / sum by (job, messaging_destination_name) (rate(zeebe_jobs_activated_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than a tenth of the {{ $labels.messaging_destination_name }} jobs fail."

      - alert: ZeebePollsFailing
        expr: max by (job) (zeebe_poll_backoff_seconds) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Workers cannot get jobs from the engine. Their pods stay ready, so nothing else shows it."

      - alert: ZeebeLeasesLost
        expr: sum by (job, messaging_destination_name) (increase(zeebe_jobs_leases_lost_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.messaging_destination_name }} jobs lose their leases, and may run twice."

      - alert: ZeebeSlotsFull
        expr: |
          sum by (job, messaging_destination_name) (avg_over_time(zeebe_jobs_in_flight[5m]))
          / sum by (job, messaging_destination_name) (zeebe_jobs_capacity) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.messaging_destination_name }} jobs wait for slots: add replicas or concurrency."

      - alert: ZeebeBreakerOpen
        expr: max by (job, messaging_destination_name) (zeebe_breaker_state) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "What {{ $labels.messaging_destination_name }} jobs call is down, and their breaker is not closed."

      - alert: ZeebeJobTypePaused
        expr: max by (job, messaging_destination_name) (zeebe_jobs_paused) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.messaging_destination_name }} has been paused for an hour."

      - alert: ZeebeNoWorkers
        # Every replica reports on the outbox, and only workers have capacity.
        expr: count by (namespace) (zeebe_outbox_backlog) unless count by (namespace) (zeebe_jobs_capacity)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The API runs, but no replica works jobs."

  - name: zeebe-outbox
    rules:
      - alert: ZeebeOutboxStuck
        expr: max by (job) (zeebe_outbox_age_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A committed start or message has not reached the engine for more than five minutes."

      - alert: ZeebeOutboxRowsParked
        expr: max by (job) (zeebe_outbox_parked) > 0
        labels: {severity: critical}
        annotations:
          summary: "The engine has refused outbox rows for good: retry or discard them."
