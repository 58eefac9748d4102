groups:
  - name: streamctx-availability
    rules:
      - alert: StreamctxMissing
        expr: absent(up{job=~"streamctx.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no streamctx instance."
          runbook: docs/runbook.md#streamctxmissing

      - alert: StreamctxDown
        expr: up{job=~"streamctx.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#streamctxdown

      - alert: StreamctxAllDown
        expr: max by (job) (up{job=~"streamctx.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.job }} can be scraped."
          runbook: docs/runbook.md#streamctxalldown

      - alert: StreamctxNotReady
        expr: streamctx_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is running, but takes no labels."
          runbook: docs/runbook.md#streamctxnotready

      - alert: StreamctxPartitionWithoutOwner
        expr: job:streamctx_partitions_unowned:count > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have no owner."
          runbook: docs/runbook.md#streamctxpartitionwithoutowner

      - alert: StreamctxRebalancing
        expr: increase(streamctx_takeovers_total[30m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps reloading its partitions."
          runbook: docs/runbook.md#streamctxrebalancing

      - alert: StreamctxErrors
        expr: rate(streamctx_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing at the {{ $labels.stage }} stage."
          runbook: docs/runbook.md#streamctxerrors

      - alert: StreamctxMemoryHigh
        expr: process_resident_memory_bytes{job=~"streamctx.*"} / scalar(streamctx:memory_limit:bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory limit."
          runbook: docs/runbook.md#streamctxmemoryhigh

      - alert: StreamctxMemoryOverLimit
        expr: streamctx_memory_needed_bytes / streamctx_memory_limit_bytes > 1.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} needs {{ $value | humanizePercentage }} of memory_limit."
          runbook: docs/runbook.md#streamctxmemoryoverlimit

      - alert: StreamctxDiskFull
        expr: streamctx_cold_store_writable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its cold store, and takes no labels."
          runbook: docs/runbook.md#streamctxdiskfull

      - alert: StreamctxContextSetAside
        expr: streamctx_context_set_aside > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has set the context {{ $labels.context }} aside."
          runbook: docs/runbook.md#streamctxcontextsetaside

  - name: streamctx-flow
    rules:
      - alert: StreamctxLagGrowing
        expr: job:streamctx_lag_records:sum > 1000 and deriv(job:streamctx_lag_records:sum[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} records behind, and losing ground."
          runbook: docs/runbook.md#streamctxlaggrowing

      - alert: StreamctxInputPaused
        expr: streamctx_input_paused > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} leaves input in its topics because of {{ $labels.cause }}."
          runbook: docs/runbook.md#streamctxinputpaused

      # A daemon that returns from a long stop counts the loss before its first scrape, which increase() cannot see.
      - alert: StreamctxInputExpired
        expr: |
          increase(streamctx_input_expired_records_total[1h]) > 0
          or (streamctx_input_expired_records_total > 0 unless streamctx_input_expired_records_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted input before {{ $labels.instance }} had read it."
          runbook: docs/runbook.md#streamctxinputexpired

      - alert: StreamctxRejections
        expr: job:streamctx_labels_rejected:ratio_rate5m > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its input."
          runbook: docs/runbook.md#streamctxrejections

  - name: streamctx-results
    rules:
      # While labels arrive the model is never quite converged, so then only a large residual counts.
      - alert: StreamctxNotConverging
        expr: |
          (max_over_time(streamctx_converged[5m]) == 0 and on (job) job:streamctx_labels_accepted:rate5m == 0)
          or min_over_time(streamctx_largest_residual[5m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The model on {{ $labels.instance }} is not converging."
          runbook: docs/runbook.md#streamctxnotconverging

      - alert: StreamctxRevisionBacklog
        expr: streamctx_revision_backlog_items > 0 and deriv(streamctx_revision_backlog_items[10m]) >= 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} cold items on {{ $labels.instance }} wait to be revised."
          runbook: docs/runbook.md#streamctxrevisionbacklog

      # Flips rise with the flow of labels, so a spike must be large against both that flow and the hour before.
      - alert: StreamctxFlipsSpiking
        expr: |
          job:streamctx_label_flips:rate5m > 1
          and job:streamctx_label_flips:rate5m > 0.5 * job:streamctx_labels_accepted:rate5m
          and job:streamctx_label_flips:rate5m > 3 * avg_over_time(job:streamctx_label_flips:rate5m[1h] offset 15m)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} items a second of {{ $labels.job }} are changing class."
          runbook: docs/runbook.md#streamctxflipsspiking

      - alert: StreamctxOneClassCollapse
        expr: streamctx_collapsed_contexts > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} contexts on {{ $labels.instance }} have collapsed to one class."
          runbook: docs/runbook.md#streamctxoneclasscollapse

      # A verdict is valid at every reading, so this need not wait.
      - alert: StreamctxRegression
        expr: max by (job, context, difference) (streamctx_difference_verdict{verdict="worse"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The second system of {{ $labels.difference }} in {{ $labels.context }} is worse than the first."
          runbook: docs/runbook.md#streamctxregression
