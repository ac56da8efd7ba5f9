# Example rules. They assume a scrape job named "streameval" and a window of 7d.
groups:
  - name: streameval
    rules:
      # A ratio cannot be averaged over replicas, but its counts can be summed. The targets of a
      # job are replicas unless their "model" labels differ. A recall that one of them withholds,
      # though it has positives, is withheld here too.
      - record: job:streameval_recall:ratio
        expr: |
          sum by (job, model, window) (streameval_confusion{cell="tp"})
            / sum by (job, model, window) (streameval_confusion{cell=~"tp|fn"})
          unless on (job, model, window) (
            streameval_labelled
              and ignoring (cell) streameval_confusion{cell=~"tp|fn"} > 0
              unless ignoring (metric) streameval_metric{metric=~"recall(_micro)?"}
          )

      # The monitor's own alerts have allowed for noise, so this needs no "for".
      # A segment column called "severity" moves aside for the label below.
      - alert: ClassifierAlertFiring
        expr: |
          label_replace(
            streameval_alert{state="firing"} == 1, "segment_severity", "$1", "severity", "(?s)(.+)"
          )
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.rule }}"

      # A monitor that is down cannot say so itself.
      - alert: ClassifierMonitorDown
        expr: up{job="streameval"} == 0 or absent(up{job="streameval"})
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The classifier is not being monitored.

      # A server of several models stays up while any of them runs.
      - alert: ClassifierModelFailed
        expr: streameval_model_up == 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "The model {{ $labels.model }} is not being monitored."

      - alert: ClassifierFeedBehind
        expr: streameval_lag_seconds{feed="predictions"} > 900
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: The latest prediction is more than 15 minutes old.

      # Summed, so that a source which goes from one of these states to the other stays pending.
      - alert: ClassifierSourceUnreadable
        expr: sum without (state) (streameval_source{state=~"missing|outage"}) == 1
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "The source of the {{ $labels.feed }} cannot be read."

      - alert: ClassifierLabelsScarce
        expr: streameval_coverage_ratio{window="7d"} < 0.5
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: The metrics rest on less than half of the predictions.

      - alert: ClassifierRowsRejected
        expr: rate(streameval_rejected_total[10m]) / rate(streameval_read_total[10m]) > 0.01
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "More than 1% of the {{ $labels.feed }} are refused as bad input."

      # A gap is often found at a start, when the last hour has no scrape to compare with.
      - alert: ClassifierInputLost
        expr: |
          increase(streameval_gaps_total[1h]) > 0
          or (
            streameval_gaps_total > 0
              unless streameval_gaps_total == last_over_time(streameval_gaps_total[30d] offset 1h)
          )
        labels:
          severity: ticket
        annotations:
          summary: Part of a log was gone before it could be read.
