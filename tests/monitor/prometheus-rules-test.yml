rule_files:
  - ../../docs/prometheus-rules.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: streameval_confusion{job="streameval", instance="a", window="7d", cell="tp"}
        values: 90x5
      - series: streameval_confusion{job="streameval", instance="a", window="7d", cell="fn"}
        values: 10x5
      - series: streameval_confusion{job="streameval", instance="b", window="7d", cell="tp"}
        values: 60x5
      - series: streameval_confusion{job="streameval", instance="b", window="7d", cell="fn"}
        values: 240x5
      - series: streameval_alert{rule="recall < 0.8", state="firing"}
        values: 0x9 1x80
      - series: up{job="streameval"}
        values: 1x9 0x80
      - series: streameval_lag_seconds{feed="predictions"}
        values: 0+60x90
      - series: streameval_source{feed="labels", state="outage"}
        values: 0x9 1x2 0x77
      - series: streameval_source{feed="labels", state="missing"}
        values: 0x12 1x77
      - series: streameval_source{feed="predictions", state="missing"}
        values: 0x11 1 0x77
      - series: streameval_source{feed="predictions", state="waiting"}
        values: 1x11 0 1x77
      - series: streameval_coverage_ratio{window="7d"}
        values: 0.9x9 0.4x80
      - series: streameval_read_total{feed="labels"}
        values: 0+100x90
      - series: streameval_rejected_total{feed="labels"}
        values: 0x30 2+2x60
      - series: streameval_gaps_total
        values: 0x49 1x40
    promql_expr_test:
      - expr: job:streameval_recall:ratio
        eval_time: 3m
        exp_samples:
          - labels: job:streameval_recall:ratio{job="streameval", window="7d"}
            value: 0.375
      - expr: ALERTS
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="ClassifierAlertFiring"}', value: 1 }
          - { labels: '{alertname="ClassifierMonitorDown"}', value: 1 }
          - { labels: '{alertname="ClassifierFeedBehind"}', value: 1 }
          - { labels: '{alertname="ClassifierSourceUnreadable"}', value: 1 }
          - { labels: '{alertname="ClassifierLabelsScarce"}', value: 1 }
          - { labels: '{alertname="ClassifierRowsRejected"}', value: 1 }
          - { labels: '{alertname="ClassifierInputLost"}', value: 1 }
    alert_rule_test:
      - alertname: ClassifierSourceUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: { feed: labels, severity: page }
            exp_annotations: { summary: The source of the labels cannot be read. }
      - alertname: ClassifierAlertFiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: { rule: recall < 0.8, state: firing, severity: page }
            exp_annotations: { summary: recall < 0.8 }

  - name: Models stay apart, and one that has failed is heard of.
    interval: 1m
    input_series:
      - { series: 'streameval_confusion{job="j", model="fraud", window="7d", cell="tp"}', values: 90x9 }
      - { series: 'streameval_confusion{job="j", model="fraud", window="7d", cell="fn"}', values: 10x9 }
      - { series: 'streameval_confusion{job="j", model="spam", window="7d", cell="tp"}', values: 10x9 }
      - { series: 'streameval_confusion{job="j", model="spam", window="7d", cell="fn"}', values: 30x9 }
      - { series: 'streameval_model_up{model="fraud"}', values: 0 1x20 }
      - { series: 'streameval_model_up{model="topic"}', values: 1x3 0x20 }
    promql_expr_test:
      - expr: job:streameval_recall:ratio
        eval_time: 3m
        exp_samples:
          - { labels: 'job:streameval_recall:ratio{job="j", model="fraud", window="7d"}', value: 0.9 }
          - { labels: 'job:streameval_recall:ratio{job="j", model="spam", window="7d"}', value: 0.25 }
    alert_rule_test:
      - { alertname: ClassifierModelFailed, eval_time: 6m, exp_alerts: [] }
      - alertname: ClassifierModelFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { model: topic, severity: page }
            exp_annotations: { summary: The model topic is not being monitored. }

  - name: A recall that one replica withholds is not pooled, but a replica may lack positives.
    interval: 1m
    input_series:
      - { series: 'streameval_confusion{instance="a", window="1h", cell="tp"}', values: 3x9 }
      - { series: 'streameval_confusion{instance="a", window="1h", cell="fn"}', values: 1x9 }
      - { series: 'streameval_labelled{instance="a", window="1h"}', values: 9x9 }
      - { series: 'streameval_metric{instance="a", window="1h", metric="recall"}', values: 0.75x9 }
      - { series: 'streameval_confusion{instance="b", window="1h", cell="tp"}', values: 0x3 5x5 }
      - { series: 'streameval_confusion{instance="b", window="1h", cell="fn"}', values: 0x9 }
      - { series: 'streameval_labelled{instance="b", window="1h"}', values: 9x9 }
    promql_expr_test:
      - expr: job:streameval_recall:ratio
        eval_time: 2m
        exp_samples: [{ labels: 'job:streameval_recall:ratio{window="1h"}', value: 0.75 }]
      - { expr: "job:streameval_recall:ratio", eval_time: 6m, exp_samples: [] }

  - name: A gap that is found after three hours without a scrape fires for an hour.
    interval: 1m
    input_series:
      - { series: 'streameval_gaps_total{instance="more"}', values: 1x69 _x180 2x90 }
      - { series: 'streameval_gaps_total{instance="same"}', values: 1x69 _x180 1x90 }
      - { series: 'streameval_gaps_total{instance="new"}', values: _x250 1x90 }
      - { series: 'streameval_gaps_total{instance="afresh"}', values: 1x69 _x180 0x90 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ClassifierInputLost"})
        eval_time: 255m
        exp_samples:
          - { labels: '{instance="more"}', value: 1 }
          - { labels: '{instance="new"}', value: 1 }
      - { expr: 'ALERTS{alertname="ClassifierInputLost"}', eval_time: 320m, exp_samples: [] }

  - name: A segment column may be called severity.
    interval: 1m
    input_series:
      - { series: 'streameval_alert{rule="r", severity="low", state="firing"}', values: 1x5 }
      - { series: 'streameval_alert{rule="r", severity="high", state="firing"}', values: 1x5 }
      - { series: 'streameval_alert{rule="r", state="firing"}', values: 1x5 }
    alert_rule_test:
      - alertname: ClassifierAlertFiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: { rule: r, state: firing, severity: page, segment_severity: low }
            exp_annotations: { summary: r }
          - exp_labels: { rule: r, state: firing, severity: page, segment_severity: high }
            exp_annotations: { summary: r }
          - exp_labels: { rule: r, state: firing, severity: page }
            exp_annotations: { summary: r }
