# promtool test rules rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: the first incident of a pod
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_incidents_total{job="orders",messaging_destination_name="ship-order"}'
        values: _x19 1x40
    alert_rule_test:
      - {eval_time: 15m, alertname: ZeebeIncidentRaised, exp_alerts: []}
      - eval_time: 21m
        alertname: ZeebeIncidentRaised
        exp_alerts:
          - exp_labels: {severity: critical, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "A ship-order job has no retries left, and its process waits for a person."
      - {eval_time: 35m, alertname: ZeebeIncidentRaised, exp_alerts: []}

  - name: a later incident
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_incidents_total{job="orders",messaging_destination_name="ship-order"}'
        values: 1x19 2x40
    alert_rule_test:
      - {eval_time: 15m, alertname: ZeebeIncidentRaised, exp_alerts: []}
      - eval_time: 21m
        alertname: ZeebeIncidentRaised
        exp_alerts:
          - exp_labels: {severity: critical, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "A ship-order job has no retries left, and its process waits for a person."
      - {eval_time: 35m, alertname: ZeebeIncidentRaised, exp_alerts: []}

  - name: failures rise from 5% to 50%
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_activated_total{job="orders",messaging_destination_name="ship-order"}'
        values: 0+100x60
      - series: 'zeebe_jobs_failed_total{job="orders",messaging_destination_name="ship-order"}'
        values: 0+5x20 150+50x39
    alert_rule_test:
      - {eval_time: 20m, alertname: ZeebeJobsFailing, exp_alerts: []}
      - eval_time: 40m
        alertname: ZeebeJobsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "More than a tenth of the ship-order jobs fail."

  - name: a blip, and then an outage
    interval: 1m
    input_series:
      - series: 'zeebe_poll_backoff_seconds{job="orders",messaging_destination_name="ship-order"}'
        values: 0 5 5 5 0x6 5x20
    alert_rule_test:
      - {eval_time: 3m, alertname: ZeebePollsFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: ZeebePollsFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: orders}
            exp_annotations:
              summary: "Workers cannot get jobs from the engine. Their pods stay ready, so nothing else shows it."

  - name: leases begin to be lost
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_leases_lost_total{job="orders",messaging_destination_name="ship-order"}'
        values: 1x20 2+1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: ZeebeLeasesLost, exp_alerts: []}
      - eval_time: 35m
        alertname: ZeebeLeasesLost
        exp_alerts:
          - exp_labels: {severity: warning, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "ship-order jobs lose their leases, and may run twice."

  - name: slots fill
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_capacity{job="orders",messaging_destination_name="ship-order"}'
        values: 8x60
      - series: 'zeebe_jobs_in_flight{job="orders",messaging_destination_name="ship-order"}'
        values: 4x20 8x40
    alert_rule_test:
      - {eval_time: 20m, alertname: ZeebeSlotsFull, exp_alerts: []}
      - eval_time: 45m
        alertname: ZeebeSlotsFull
        exp_alerts:
          - exp_labels: {severity: warning, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "ship-order jobs wait for slots: add replicas or concurrency."

  - name: a breaker's trials keep failing
    interval: 1m
    input_series:
      - series: 'zeebe_breaker_state{job="orders",messaging_destination_name="ship-order"}'
        values: 0x9 2 2 1 2 2 1 2 2 1
    alert_rule_test:
      - {eval_time: 12m, alertname: ZeebeBreakerOpen, exp_alerts: []}
      - eval_time: 17m
        alertname: ZeebeBreakerOpen
        exp_alerts:
          - exp_labels: {severity: warning, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "What ship-order jobs call is down, and their breaker is not closed."

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_paused{job="orders",messaging_destination_name="ship-order"}'
        values: 1x70
    alert_rule_test:
      - {eval_time: 30m, alertname: ZeebeJobTypePaused, exp_alerts: []}
      - eval_time: 65m
        alertname: ZeebeJobTypePaused
        exp_alerts:
          - exp_labels: {severity: warning, job: orders, messaging_destination_name: ship-order}
            exp_annotations:
              summary: "ship-order has been paused for an hour."

  - name: the last worker goes
    interval: 1m
    input_series:
      - series: 'zeebe_outbox_backlog{namespace="shop"}'
        values: 0x40
      - series: 'zeebe_jobs_capacity{namespace="shop"}'
        values: 8x10 stale
    alert_rule_test:
      - {eval_time: 10m, alertname: ZeebeNoWorkers, exp_alerts: []}
      - eval_time: 20m
        alertname: ZeebeNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations:
              summary: "The API runs, but no replica works jobs."

  - name: a row grows old
    interval: 1m
    input_series:
      - series: 'zeebe_outbox_age_seconds{job="orders"}'
        values: 0+60x20
    alert_rule_test:
      - {eval_time: 5m, alertname: ZeebeOutboxStuck, exp_alerts: []}
      - eval_time: 12m
        alertname: ZeebeOutboxStuck
        exp_alerts:
          - exp_labels: {severity: critical, job: orders}
            exp_annotations:
              summary: "A committed start or message has not reached the engine for more than five minutes."

  - name: a row is parked, and then retried
    interval: 1m
    input_series:
      - series: 'zeebe_outbox_parked{job="orders"}'
        values: 0x5 1x5 0x5
    alert_rule_test:
      - {eval_time: 3m, alertname: ZeebeOutboxRowsParked, exp_alerts: []}
      - eval_time: 8m
        alertname: ZeebeOutboxRowsParked
        exp_alerts:
          - exp_labels: {severity: critical, job: orders}
            exp_annotations:
              summary: "The engine has refused outbox rows for good: retry or discard them."
      - {eval_time: 14m, alertname: ZeebeOutboxRowsParked, exp_alerts: []}

  - name: a pod is as full as its fullest job type
    interval: 1m
    input_series:
      - series: 'zeebe_jobs_in_flight{namespace="shop",pod="a",messaging_destination_name="ship-order"}'
        values: 6x5
      - series: 'zeebe_jobs_capacity{namespace="shop",pod="a",messaging_destination_name="ship-order"}'
        values: 8x5
      - series: 'zeebe_jobs_in_flight{namespace="shop",pod="a",messaging_destination_name="reserve-stock"}'
        values: 1x5
      - series: 'zeebe_jobs_capacity{namespace="shop",pod="a",messaging_destination_name="reserve-stock"}'
        values: 4x5
    promql_expr_test:
      - expr: pod:zeebe_slots_used:ratio
        eval_time: 4m
        exp_samples:
          - labels: 'pod:zeebe_slots_used:ratio{namespace="shop",pod="a"}'
            value: 0.75
