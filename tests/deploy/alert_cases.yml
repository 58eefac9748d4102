# For `promtool test rules`. Samples are a minute apart: `1x4` is five of 1, and `0+2x3` is 0 2 4 6.
rule_files:
  - ../../deploy/prometheus/recording.yml
  - ../../deploy/prometheus/alerts.yml
evaluation_interval: 1m
group_eval_order: [streamctx-recording, streamctx-availability, streamctx-flow, streamctx-results]

tests:
  - name: every target vanishes
    interval: 1m
    input_series:
      - {series: 'up{job="streamctx", instance="a"}', values: 1x10 stale}
      - {series: 'up{job="other", instance="a"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamctxMissing, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamctxMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus knows of no streamctx instance.
              runbook: docs/runbook.md#streamctxmissing

  - name: one instance stays down, and another only restarts
    interval: 1m
    input_series:
      - {series: 'up{job="streamctx", instance="a"}', values: 1x4 0x20}
      - {series: 'up{job="streamctx", instance="b"}', values: 1x11 0 0 1x10}
      - {series: 'up{job="other", instance="a"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: StreamctxDown, exp_alerts: []}
      - eval_time: 13m
        alertname: StreamctxDown
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: a cannot be scraped.
              runbook: docs/runbook.md#streamctxdown

  - name: the last instance goes down
    interval: 1m
    input_series:
      - {series: 'up{job="streamctx", instance="a"}', values: 0x30}
      - {series: 'up{job="streamctx", instance="b"}', values: 1x14 0x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: StreamctxAllDown, exp_alerts: []}
      - eval_time: 21m
        alertname: StreamctxAllDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx}
            exp_annotations:
              summary: No instance of streamctx can be scraped.
              runbook: docs/runbook.md#streamctxalldown

  - name: one instance stays unready, and another only replays
    interval: 1m
    input_series:
      - {series: 'streamctx_ready{job="streamctx", instance="a"}', values: 0x20}
      - {series: 'streamctx_ready{job="streamctx", instance="b"}', values: 1x8 0x4 1x8}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamctxNotReady, exp_alerts: []}
      - eval_time: 12m
        alertname: StreamctxNotReady
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx, instance: a}
            exp_annotations:
              summary: a is running, but takes no labels.
              runbook: docs/runbook.md#streamctxnotready

  - name: a rebalance passes, and later nobody takes over
    interval: 1m
    input_series:
      - {series: 'streamctx_partitions{job="streamctx", instance="a"}', values: 8x30}
      - {series: 'streamctx_partitions{job="streamctx", instance="b"}', values: 8x30}
      - {series: 'streamctx_partitions_owned{job="streamctx", instance="a"}', values: 4x30}
      - {series: 'streamctx_partitions_owned{job="streamctx", instance="b"}', values: 4x5 0 0 4x7 0x15}
    alert_rule_test:
      - {eval_time: 7m, alertname: StreamctxPartitionWithoutOwner, exp_alerts: []}
      - {eval_time: 15m, alertname: StreamctxPartitionWithoutOwner, exp_alerts: []}
      - eval_time: 22m
        alertname: StreamctxPartitionWithoutOwner
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx}
            exp_annotations:
              summary: 4 partitions of streamctx have no owner.
              runbook: docs/runbook.md#streamctxpartitionwithoutowner

  - name: one instance reloads every minute, and another for a rollout
    interval: 1m
    input_series:
      - {series: 'streamctx_takeovers_total{job="streamctx", instance="a"}', values: 1+1x40}
      - {series: 'streamctx_takeovers_total{job="streamctx", instance="b"}', values: 1x10 2+1x4 6x25}
    alert_rule_test:
      - {eval_time: 8m, alertname: StreamctxRebalancing, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamctxRebalancing
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: a keeps reloading its partitions.
              runbook: docs/runbook.md#streamctxrebalancing

  - name: snapshots keep failing, and the input fails once
    interval: 1m
    input_series:
      - {series: 'streamctx_errors_total{job="streamctx", instance="a", stage="snapshot"}', values: 0+2x30}
      - {series: 'streamctx_errors_total{job="streamctx", instance="a", stage="input"}', values: 0x17 3x12}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamctxErrors, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamctxErrors
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a, stage: snapshot}
            exp_annotations:
              summary: a keeps failing at the snapshot stage.
              runbook: docs/runbook.md#streamctxerrors

  - name: memory goes from 75% to 87.5% of the limit
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="streamctx", instance="a"}', values: 1610612736x14 1879048192x20}
      - {series: 'process_resident_memory_bytes{job="other", instance="a"}', values: 9e9x35}
    alert_rule_test:
      - {eval_time: 14m, alertname: StreamctxMemoryHigh, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamctxMemoryHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: a uses 87.5% of its memory limit.
              runbook: docs/runbook.md#streamctxmemoryhigh

  - name: cold items wait to be revised
    interval: 1m
    input_series:
      - {series: 'streamctx_revision_backlog_items{job="streamctx", instance="stuck"}', values: 500x40}
      - {series: 'streamctx_revision_backlog_items{job="streamctx", instance="working"}', values: 9000-100x40}
      - {series: 'streamctx_revision_backlog_items{job="streamctx", instance="idle"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamctxRevisionBacklog, exp_alerts: []}
      - eval_time: 35m
        alertname: StreamctxRevisionBacklog
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: stuck}
            exp_annotations:
              summary: 500 cold items on stuck wait to be revised.
              runbook: docs/runbook.md#streamctxrevisionbacklog

  - name: the state outgrows memory_limit, and the disk fills
    interval: 1m
    input_series:
      - {series: 'streamctx_memory_limit_bytes{job="streamctx", instance="a"}', values: 1000x40}
      - {series: 'streamctx_memory_needed_bytes{job="streamctx", instance="a"}', values: 999x14 1250x25}
      - {series: 'streamctx_cold_store_writable{job="streamctx", instance="a"}', values: 1x24 0x15}
      - {series: 'streamctx_input_paused{job="streamctx", instance="a", cause="disk"}', values: 0x23 1x16}
      - {series: 'streamctx_context_set_aside{job="streamctx", instance="a", context="big"}', values: _x20 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: StreamctxMemoryOverLimit, exp_alerts: []}
      - {eval_time: 22m, alertname: StreamctxDiskFull, exp_alerts: []}
      - {eval_time: 22m, alertname: StreamctxContextSetAside, exp_alerts: []}
      - {eval_time: 26m, alertname: StreamctxInputPaused, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamctxInputPaused
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx, instance: a, cause: disk}
            exp_annotations:
              summary: a leaves input in its topics because of disk.
              runbook: docs/runbook.md#streamctxinputpaused
      - eval_time: 30m
        alertname: StreamctxMemoryOverLimit
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: a needs 125% of memory_limit.
              runbook: docs/runbook.md#streamctxmemoryoverlimit
      - eval_time: 30m
        alertname: StreamctxDiskFull
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx, instance: a}
            exp_annotations:
              summary: a cannot write its cold store, and takes no labels.
              runbook: docs/runbook.md#streamctxdiskfull
      - eval_time: 30m
        alertname: StreamctxContextSetAside
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx, instance: a, context: big}
            exp_annotations:
              summary: a has set the context big aside.
              runbook: docs/runbook.md#streamctxcontextsetaside

  - name: the lag grows, and then drains
    interval: 1m
    input_series:
      - {series: 'streamctx_input_lag_records{job="streamctx", instance="a"}', values: 0+1000x29 30000-200x30}
      - {series: 'streamctx_journal_lag_records{job="streamctx", instance="a"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamctxLagGrowing, exp_alerts: []}
      - eval_time: 25m
        alertname: StreamctxLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx}
            exp_annotations:
              summary: streamctx is 25k records behind, and losing ground.
              runbook: docs/runbook.md#streamctxlaggrowing
      - {eval_time: 50m, alertname: StreamctxLagGrowing, exp_alerts: []}

  - name: a small lag grows
    interval: 1m
    input_series:
      - {series: 'streamctx_input_lag_records{job="streamctx", instance="a"}', values: 0+10x40}
      - {series: 'streamctx_journal_lag_records{job="streamctx", instance="a"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: StreamctxLagGrowing, exp_alerts: []}

  - name: input expires under a running instance
    interval: 1m
    input_series:
      - {series: 'streamctx_input_expired_records_total{job="streamctx", instance="a"}', values: 0x69 40x80}
    alert_rule_test:
      - {eval_time: 69m, alertname: StreamctxInputExpired, exp_alerts: []}
      - eval_time: 71m
        alertname: StreamctxInputExpired
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx, instance: a}
            exp_annotations:
              summary: Kafka deleted input before a had read it.
              runbook: docs/runbook.md#streamctxinputexpired
      - {eval_time: 140m, alertname: StreamctxInputExpired, exp_alerts: []}

  - name: input has expired before an instance's first scrape
    interval: 1m
    input_series:
      - {series: 'streamctx_input_expired_records_total{job="streamctx", instance="a"}', values: _x10 40x80}
    alert_rule_test:
      - eval_time: 11m
        alertname: StreamctxInputExpired
        exp_alerts:
          - exp_labels: {severity: critical, job: streamctx, instance: a}
            exp_annotations:
              summary: Kafka deleted input before a had read it.
              runbook: docs/runbook.md#streamctxinputexpired
      - {eval_time: 80m, alertname: StreamctxInputExpired, exp_alerts: []}

  - name: rejections go from 1% to 25%
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0+300x50}
      - {series: 'streamctx_labels_rejected_total{job="streamctx", instance="a"}', values: 0+3x19 60+100x30}
    alert_rule_test:
      - {eval_time: 19m, alertname: StreamctxRejections, exp_alerts: []}
      - eval_time: 40m
        alertname: StreamctxRejections
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx}
            exp_annotations:
              summary: streamctx rejects 25% of its input.
              runbook: docs/runbook.md#streamctxrejections

  - name: all input is rejected, after a quiet time
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0x50}
      - {series: 'streamctx_labels_rejected_total{job="streamctx", instance="a"}', values: 0x19 0+100x30}
    alert_rule_test:
      - {eval_time: 19m, alertname: StreamctxRejections, exp_alerts: []}
      - eval_time: 40m
        alertname: StreamctxRejections
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx}
            exp_annotations:
              summary: streamctx rejects 100% of its input.
              runbook: docs/runbook.md#streamctxrejections

  - name: labels stop, and one instance does not converge
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0+600x29 18000x30}
      - {series: 'streamctx_converged{job="streamctx", instance="a"}', values: 0x60}
      - {series: 'streamctx_largest_residual{job="streamctx", instance="a"}', values: 0.05x60}
      - {series: 'streamctx_converged{job="streamctx", instance="b"}', values: 0x30 1x29}
    alert_rule_test:
      - {eval_time: 29m, alertname: StreamctxNotConverging, exp_alerts: []}
      - eval_time: 55m
        alertname: StreamctxNotConverging
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: The model on a is not converging.
              runbook: docs/runbook.md#streamctxnotconverging

  - name: the residual stays large while labels arrive
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0+600x30}
      - {series: 'streamctx_converged{job="streamctx", instance="a"}', values: 0x30}
      - {series: 'streamctx_largest_residual{job="streamctx", instance="a"}', values: 0.9x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamctxNotConverging, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamctxNotConverging
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: The model on a is not converging.
              runbook: docs/runbook.md#streamctxnotconverging

  - name: flips leap while the flow is steady
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0+600x90}
      - {series: 'streamctx_label_flips_total{job="streamctx", instance="a"}', values: 0+48x79 3840+1200x10}
    alert_rule_test:
      - {eval_time: 79m, alertname: StreamctxFlipsSpiking, exp_alerts: []}
      - eval_time: 88m
        alertname: StreamctxFlipsSpiking
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx}
            exp_annotations:
              summary: 20 items a second of streamctx are changing class.
              runbook: docs/runbook.md#streamctxflipsspiking

  - name: flips leap with the flow
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0+600x79 48000+15000x10}
      - {series: 'streamctx_label_flips_total{job="streamctx", instance="a"}', values: 0+48x79 3840+1200x10}
    alert_rule_test:
      - {eval_time: 88m, alertname: StreamctxFlipsSpiking, exp_alerts: []}

  - name: flips have always been many
    interval: 1m
    input_series:
      - {series: 'streamctx_labels_accepted_total{job="streamctx", instance="a"}', values: 0+600x90}
      - {series: 'streamctx_label_flips_total{job="streamctx", instance="a"}', values: 0+400x90}
    alert_rule_test:
      - {eval_time: 88m, alertname: StreamctxFlipsSpiking, exp_alerts: []}

  - name: a collapse passes, and another lasts
    interval: 1m
    input_series:
      - {series: 'streamctx_collapsed_contexts{job="streamctx", instance="a"}', values: 1x5 0x13 2x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamctxOneClassCollapse, exp_alerts: []}
      - {eval_time: 19m, alertname: StreamctxOneClassCollapse, exp_alerts: []}
      - eval_time: 38m
        alertname: StreamctxOneClassCollapse
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, instance: a}
            exp_annotations:
              summary: 2 contexts on a have collapsed to one class.
              runbook: docs/runbook.md#streamctxoneclasscollapse

  - name: a system is undecided, and then worse
    interval: 1m
    input_series:
      - {series: 'streamctx_difference_verdict{job="streamctx", instance="a", context="c", difference="v2", verdict="worse"}', values: 0x9 1x10}
      - {series: 'streamctx_difference_verdict{job="streamctx", instance="a", context="c", difference="v2", verdict="undecided"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamctxRegression, exp_alerts: []}
      - eval_time: 11m
        alertname: StreamctxRegression
        exp_alerts:
          - exp_labels: {severity: warning, job: streamctx, context: c, difference: v2}
            exp_annotations:
              summary: The second system of v2 in c is worse than the first.
              runbook: docs/runbook.md#streamctxregression
