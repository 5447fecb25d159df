# For `promtool test rules`. In each case instance a must fire, but not too soon, and b must not.
rule_files: [../chart/monitoring/alerts.yaml]
tests:
  - name: a sidecar is down; other targets are not ours
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1 1 0x20}
      - {series: 'outrigger_build_info{instance="a"}', values: 1 1 stale}
      - {series: 'up{instance="b"}', values: 1 1 0x20}
    alert_rule_test:
      - {alertname: OutriggerDown, eval_time: 4m}
      - alertname: OutriggerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a does not answer. Read its log; a bad flag or state directory stops start-up."}

  - name: three restarts; other processes are not ours
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a"}', values: 1 2 3 4 4}
      - {series: 'outrigger_build_info{instance="a"}', values: 1x4}
      - {series: 'process_start_time_seconds{instance="b"}', values: 1 2 3 4 4}
    alert_rule_test:
      - {alertname: OutriggerRestarting, eval_time: 2m}
      - alertname: OutriggerRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a keeps restarting. If it is killed for memory, raise its limit."}

  - name: calls fail; pings and the kill switch do not count
    interval: 1m
    input_series:
      - {series: 'outrigger_calls_total{instance="a", call="insert"}', values: 0+100x30}
      - {series: 'outrigger_calls_total{instance="a", call="ping"}', values: 0+900x30}
      - {series: 'outrigger_call_errors_total{instance="a", call="insert", code="busy"}', values: 0+10x30}
      - {series: 'outrigger_calls_total{instance="b", call="insert"}', values: 0+100x30}
      - {series: 'outrigger_call_errors_total{instance="b", call="insert", code="busy"}', values: 0+1x30}
      - {series: 'outrigger_call_errors_total{instance="b", call="insert", code="disabled"}', values: 0+90x30}
    alert_rule_test:
      - {alertname: OutriggerCallsFailing, eval_time: 8m}
      - alertname: OutriggerCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a fails 10% of its calls. Run outrigger doctor."}

  - name: a table stays missing; one error is forgiven
    interval: 1m
    input_series:
      - {series: 'outrigger_call_errors_total{instance="a", call="insert", code="misconfigured"}', values: 0+1x30}
      - {series: 'outrigger_call_errors_total{instance="b", call="insert", code="misconfigured"}', values: 0 1x30}
    alert_rule_test:
      - {alertname: OutriggerMisconfigured, eval_time: 8m}
      - alertname: OutriggerMisconfigured
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, code: misconfigured, severity: critical}
            exp_annotations: {summary: "a lacks a table, column, grant or tenant. Run outrigger doctor."}

  - name: payloads are refused; an outage is another alert
    interval: 1m
    input_series:
      - {series: 'outrigger_calls_total{instance="a", call="insert"}', values: 0+100x30}
      - {series: 'outrigger_calls_total{instance="a", call="ping"}', values: 0+900x30}
      - {series: 'outrigger_call_errors_total{instance="a", call="insert", code="bad_payload"}', values: 0+10x30}
      - {series: 'outrigger_calls_total{instance="b", call="insert"}', values: 0+100x30}
      - {series: 'outrigger_call_errors_total{instance="b", call="insert", code="bad_payload"}', values: 0+1x30}
      - {series: 'outrigger_call_errors_total{instance="b", call="insert", code="unavailable"}', values: 0+90x30}
    alert_rule_test:
      - {alertname: OutriggerPayloadsRefused, eval_time: 12m}
      - alertname: OutriggerPayloadsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a refuses 10% of its payloads. The host's errors say why."}

  - name: retries go on; a short burst is forgiven
    interval: 1m
    input_series:
      - {series: 'outrigger_retries_total{instance="a", table="logs"}', values: 0+4x30}
      - {series: 'outrigger_retries_total{instance="b", table="logs"}', values: 0 50x30}
    alert_rule_test:
      - {alertname: OutriggerInsertsRetrying, eval_time: 12m}
      - alertname: OutriggerInsertsRetrying
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: a, table: logs, severity: warning}
            exp_annotations: {summary: "a keeps retrying inserts into logs. Look at ClickHouse."}

  - name: one unsettled batch is enough
    interval: 1m
    input_series:
      - {series: 'outrigger_maybe_duplicated_batches_total{instance="a", table="logs"}', values: 0x4 1x30}
      - {series: 'outrigger_maybe_duplicated_batches_total{instance="b", table="logs"}', values: 3x30}
    alert_rule_test:
      - {alertname: OutriggerMaybeDuplicated, eval_time: 3m}
      - alertname: OutriggerMaybeDuplicated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, table: logs, severity: warning}
            exp_annotations: {summary: "logs may hold a batch twice. outrigger doctor checks its deduplication."}

  - name: parts go Wide; a few are forgiven
    interval: 1m
    input_series:
      - {series: 'outrigger_parts_total{instance="a", table="logs", type="wide"}', values: 0+5x50}
      - {series: 'outrigger_parts_total{instance="a", table="logs", type="compact"}', values: 0+5x50}
      - {series: 'outrigger_parts_total{instance="b", table="logs", type="wide"}', values: 0+1x50}
      - {series: 'outrigger_parts_total{instance="b", table="logs", type="compact"}', values: 0+50x50}
    alert_rule_test:
      - {alertname: OutriggerWideParts, eval_time: 20m}
      - alertname: OutriggerWideParts
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, table: logs, severity: info}
            exp_annotations: {summary: "Inserts into logs make Wide parts. outrigger doctor checks its part limits."}

  - name: memory stays full; peaks are forgiven
    interval: 1m
    input_series:
      - {series: 'outrigger_memory_bytes{instance="a"}', values: 95x20}
      - {series: 'outrigger_memory_budget_bytes{instance="a"}', values: 100x20}
      - {series: 'outrigger_memory_bytes{instance="b"}', values: 99 99 99 9 99 99 99 9 99 99 99 99}
      - {series: 'outrigger_memory_budget_bytes{instance="b"}', values: 100x20}
    alert_rule_test:
      - {alertname: OutriggerMemoryFull, eval_time: 8m}
      - alertname: OutriggerMemoryFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a has spent its memory budget, so callers wait. If ClickHouse keeps up, raise it."}

  - name: one refused call fires for as long as it is kept
    interval: 1m
    input_series:
      - {series: 'outrigger_queue_refused_calls{instance="a"}', values: 0x4 1x90}
      - {series: 'outrigger_queue_refused_calls{instance="b"}', values: 0x4 1 0x90}
    alert_rule_test:
      - {alertname: OutriggerQueuedCallRefused, eval_time: 3m}
      - alertname: OutriggerQueuedCallRefused
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a keeps queued calls that cannot be stored. outrigger queue lists them, and resends or discards them."

  - name: one doubled call is enough; an old one is not
    interval: 1m
    input_series:
      - {series: 'outrigger_queue_maybe_duplicated_calls_total{instance="a"}', values: 0x20 1x10}
      - {series: 'outrigger_queue_maybe_duplicated_calls_total{instance="b"}', values: 3x30}
    alert_rule_test:
      - {alertname: OutriggerQueuedMaybeDuplicated, eval_time: 18m}
      - alertname: OutriggerQueuedMaybeDuplicated
        eval_time: 22m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a may have stored a queued call twice. outrigger doctor checks deduplication."

  - name: a call that is doubled before the first scrape counts
    interval: 1m
    input_series:
      - {series: 'outrigger_queue_maybe_duplicated_calls_total{instance="a"}', values: _x20 1x10}
      - {series: 'outrigger_queue_maybe_duplicated_calls_total{instance="b"}', values: _x20 0x10}
    alert_rule_test:
      - {alertname: OutriggerQueuedMaybeDuplicated, eval_time: 18m}
      - alertname: OutriggerQueuedMaybeDuplicated
        eval_time: 22m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a may have stored a queued call twice. outrigger doctor checks deduplication."

  - name: a queue ages; a short outage is forgiven
    interval: 1m
    input_series:
      - {series: 'outrigger_queue_oldest_seconds{instance="a"}', values: 0+60x20}
      - {series: 'outrigger_queue_oldest_seconds{instance="b"}', values: 0+60x6 4x14}
    alert_rule_test:
      - {alertname: OutriggerQueueOld, eval_time: 7m}
      - alertname: OutriggerQueueOld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "The queue of a is 10m 0s old. Keep its state directory, and run outrigger doctor."

  - name: a queue fills; one with room, or with no limit, does not count
    interval: 1m
    input_series:
      - {series: 'outrigger_queue_bytes{instance="a"}', values: 90x10}
      - {series: 'outrigger_queue_limit_bytes{instance="a"}', values: 100x10}
      - {series: 'outrigger_queue_bytes{instance="b"}', values: 70x10}
      - {series: 'outrigger_queue_limit_bytes{instance="b"}', values: 100x10}
      - {series: 'outrigger_queue_bytes{instance="c"}', values: 0x10}
      - {series: 'outrigger_queue_limit_bytes{instance="c"}', values: 0x10}
    alert_rule_test:
      - {alertname: OutriggerQueueNearlyFull, eval_time: 1m}
      - alertname: OutriggerQueueNearlyFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "The queue of a is 90% full, and a full one refuses calls. Run outrigger doctor."

  - name: a key window stays short
    interval: 1m
    input_series:
      - {series: 'outrigger_key_window_seconds{instance="a"}', values: 300x20}
      - {series: 'outrigger_key_window_wanted_seconds{instance="a"}', values: 3600x20}
      - {series: 'outrigger_key_window_seconds{instance="b"}', values: 3600x20}
      - {series: 'outrigger_key_window_wanted_seconds{instance="b"}', values: 3600x20}
    alert_rule_test:
      - {alertname: OutriggerKeyWindowShort, eval_time: 12m}
      - alertname: OutriggerKeyWindowShort
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a remembers keys for only 5m 0s, so a later repeat is stored twice. Its log names the limit."

  - name: a config stays faulty; one that is mended at once is forgiven
    interval: 1m
    input_series:
      - {series: 'outrigger_config_fault{instance="a"}', values: 1x10}
      - {series: 'outrigger_config_fault{instance="b"}', values: 0 0 1 1 0x6}
    alert_rule_test:
      - {alertname: OutriggerConfigFault, eval_time: 1m}
      - alertname: OutriggerConfigFault
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot use its config file or URL. Its log names the fault."
