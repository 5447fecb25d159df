# A Prometheus rule file. `without` keeps whichever labels your scrape gives a sidecar.
groups:
  - name: outrigger
    rules:
      - alert: OutriggerDown
        expr: up == 0 and on (job, instance) last_over_time(outrigger_build_info[1h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log; a bad flag or state directory stops start-up."

      - alert: OutriggerRestarting
        expr: changes(process_start_time_seconds[30m]) > 2 and on (job, instance) outrigger_build_info
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. If it is killed for memory, raise its limit."

      - alert: OutriggerCallsFailing
        expr: |
          sum without (call, code) (rate(outrigger_call_errors_total{code=~"busy|unavailable|timeout|unknown_outcome"}[5m]))
            / sum without (call) (rate(outrigger_calls_total{call=~"insert|insertRows|decode|rows"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its calls. Run outrigger doctor."

      - alert: OutriggerMisconfigured
        expr: sum without (call) (rate(outrigger_call_errors_total{code="misconfigured"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks a table, column, grant or tenant. Run outrigger doctor."

      - alert: OutriggerPayloadsRefused
        expr: |
          sum without (call, code) (rate(outrigger_call_errors_total{code=~"bad_payload|too_large|rejected|key_reused"}[5m]))
            / sum without (call) (rate(outrigger_calls_total{call=~"insert|insertRows|decode|rows"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of its payloads. The host's errors say why."

      - alert: OutriggerInsertsRetrying
        expr: rate(outrigger_retries_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps retrying inserts into {{ $labels.table }}. Look at ClickHouse."

      - alert: OutriggerMaybeDuplicated
        expr: increase(outrigger_maybe_duplicated_batches_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} may hold a batch twice. outrigger doctor checks its deduplication."

      - alert: OutriggerWideParts
        expr: |
          sum without (type) (rate(outrigger_parts_total{type="wide"}[15m]))
            / sum without (type) (rate(outrigger_parts_total[15m])) > 0.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Inserts into {{ $labels.table }} make Wide parts. outrigger doctor checks its part limits."

      - alert: OutriggerMemoryFull
        expr: avg_over_time(outrigger_memory_bytes[5m]) / outrigger_memory_budget_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has spent its memory budget, so callers wait. If ClickHouse keeps up, raise it."

      - alert: OutriggerQueuedCallRefused
        expr: outrigger_queue_refused_calls > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps queued calls that cannot be stored. outrigger queue lists them, and resends or discards them."

      # The second half is for a new pod, which may count one while it recovers, before its first scrape.
      - alert: OutriggerQueuedMaybeDuplicated
        expr: |
          increase(outrigger_queue_maybe_duplicated_calls_total[15m]) > 0
            or (outrigger_queue_maybe_duplicated_calls_total > 0 unless outrigger_queue_maybe_duplicated_calls_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may have stored a queued call twice. outrigger doctor checks deduplication."

      - alert: OutriggerQueueOld
        expr: outrigger_queue_oldest_seconds > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.instance }} is {{ $value | humanizeDuration }} old. Keep its state directory, and run outrigger doctor."

      - alert: OutriggerQueueNearlyFull
        expr: outrigger_queue_bytes / outrigger_queue_limit_bytes > 0.8
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The queue of {{ $labels.instance }} is {{ $value | humanizePercentage }} full, and a full one refuses calls. Run outrigger doctor."

      - alert: OutriggerKeyWindowShort
        expr: outrigger_key_window_seconds < outrigger_key_window_wanted_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} remembers keys for only {{ $value | humanizeDuration }}, so a later repeat is stored twice. Its log names the limit."

      - alert: OutriggerConfigFault
        expr: outrigger_config_fault == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its config file or URL. Its log names the fault."
