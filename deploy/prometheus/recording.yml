groups:
  - name: streamctx-recording
    rules:
      # The memory limit of one instance, as in the manifests and the Compose file. Change them together.
      - record: streamctx:memory_limit:bytes
        expr: vector(2 * 1024 ^ 3)

      - record: job:streamctx_labels_accepted:rate5m
        expr: sum by (job) (rate(streamctx_labels_accepted_total[5m]))
      - record: job:streamctx_labels_rejected:rate5m
        expr: sum by (job) (rate(streamctx_labels_rejected_total[5m]))
      - record: job:streamctx_labels_rejected:ratio_rate5m
        expr: |
          job:streamctx_labels_rejected:rate5m
          / (job:streamctx_labels_rejected:rate5m + job:streamctx_labels_accepted:rate5m > 0)
      - record: job:streamctx_label_flips:rate5m
        expr: sum by (job) (rate(streamctx_label_flips_total[5m]))
      - record: job:streamctx_lag_records:sum
        expr: sum by (job) (streamctx_input_lag_records + streamctx_journal_lag_records)
      - record: job:streamctx_partitions_unowned:count
        expr: clamp_min(max by (job) (streamctx_partitions) - sum by (job) (streamctx_partitions_owned), 0)
