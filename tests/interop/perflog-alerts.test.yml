# For `promtool test rules`.
rule_files: [../../etc/prometheus/perflog-alerts.yml]

tests:
  - name: An incident outlasts an outage of any length, and ends when the store says so
    interval: 1m
    input_series:
      - series: perflog_incident{host="a", incident="k7", severity="warning", diagnosis="batch-slow", summary="It is slow.", advice="Run sdiag."}
        values: _ 1 stale
      - series: perflog_incident{host="a", incident="k7", severity="warning", diagnosis="batch-slow", summary="It is slower.", advice="Run sdiag."}
        values: _ _ 1 stale _x120 1 stale
      - series: perflog_incident{host="b", incident="m2", severity="critical", summary="It ended before."}
        values: 1 1 stale
      - {series: 'perflog_left_out_records{host="a"}', values: 7 7 7 stale}
      - {series: perflog_scrape_complete, values: 1 1 1 stale _x60 0x59 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: PerflogIncident
        exp_alerts: &slow
          - exp_labels: {severity: warning, host: a, incident: k7, diagnosis: batch-slow}
            exp_annotations:
              summary: "a: It is slower."
              description: "Run sdiag. For more, run: perfstore findings --host a"
      - {eval_time: 3m, alertname: PerflogIncident, exp_alerts: *slow}
      - {eval_time: 10m, alertname: PerflogIncident, exp_alerts: *slow}
      - {eval_time: 100m, alertname: PerflogIncident, exp_alerts: *slow}
      - {eval_time: 124m, alertname: PerflogIncident, exp_alerts: *slow}
      - {eval_time: 125m, alertname: PerflogIncident}
      - eval_time: 30m
        alertname: PerflogRecordsLeftOut
        exp_alerts:
          - exp_labels: {severity: warning, host: a}
            exp_annotations:
              summary: "Answers lack 7 records of a: the archive is damaged"
              description: "On the store, run: perfstore verify"

  - name: What is muted or a notice alerts no one, and a host's text stays text
    interval: 1m
    input_series:
      - {series: 'perflog_incident{host="a", incident="n1", severity="notice"}', values: 0 0}
      - {series: 'perflog_incident{host="a", incident="m1", severity="critical"}', values: 1 0}
      - {series: 'perflog_incident{host="b", incident="x", severity="critical", summary="x\"} or {{", advice="Look."}', values: 1 1}
      - {series: perflog_scrape_complete, values: 1 1}
    alert_rule_test:
      - eval_time: 1m
        alertname: PerflogIncident
        exp_alerts:
          - exp_labels: {severity: critical, host: b, incident: x}
            exp_annotations:
              summary: 'b: x"} or {{'
              description: "Look. For more, run: perfstore findings --host b"

  - name: A host that cannot be judged is told of after a day, and a new one is not
    interval: 2m
    input_series:
      - {series: 'perflog_host_judged{host="a"}', values: 0x750}
      - {series: 'perflog_host_judged{host="new"}', values: 0x200 1x550}
    alert_rule_test:
      - {eval_time: 23h, alertname: PerflogCannotTell}
      - eval_time: 25h
        alertname: PerflogCannotTell
        exp_alerts:
          - exp_labels: {severity: warning, host: a}
            exp_annotations:
              summary: a cannot be judged, so a slowdown there would raise no alert
              description: "For the reason, run: perfstore findings --host a"

  - name: A store that is slow for long, or gone, is no all-clear
    interval: 1m
    input_series:
      - {series: perflog_scrape_complete, values: 1 0x4 1 0x19 1 stale}
    alert_rule_test:
      - {eval_time: 15m, alertname: PerflogNoFindings}
      - eval_time: 25m
        alertname: PerflogNoFindings
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The store is down or too slow, so no slowdown would raise an alert
              description: Look at the store's log, and at the target's error in Prometheus.
      - {eval_time: 30m, alertname: PerflogNoFindings}
      - {eval_time: 45m, alertname: PerflogNoFindings, exp_alerts: *down}

  - name: Records that answers lack
    interval: 1m
    input_series:
      - {series: 'perflog_left_out_records{host="a"}', values: 1000}
      - {series: 'perflog_over_series_limit_records{host="b"}', values: 5}
      - {series: perflog_archive_partial, values: 0 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: PerflogArchivePartial}
      - eval_time: 1m
        alertname: PerflogArchivePartial
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Part of the store's archive is missing, so answers may lack records
              description: "On the store, run: perfstore verify"
      - eval_time: 1m
        alertname: PerflogRecordsLeftOut
        exp_alerts:
          - exp_labels: {severity: warning, host: a}
            exp_annotations:
              summary: "Answers lack 1000 records of a: the archive is damaged"
              description: "On the store, run: perfstore verify"
      - eval_time: 1m
        alertname: PerflogTooManySeries
        exp_alerts:
          - exp_labels: {severity: warning, host: b}
            exp_annotations:
              summary: b has too many series, so pages and findings lack some
              description: Look for a program there that puts an id in a metric's name.

  - name: Only a disk that is low or falling fast alerts, and held-back hosts alert once
    interval: 10m
    input_series:
      - {series: 'perflog_disk_size_bytes{instance="steady"}', values: 100000x12}
      - {series: 'perflog_disk_reserve_bytes{instance="steady"}', values: 100x12}
      - {series: 'perflog_disk_free_bytes{instance="steady"}', values: 5000x12}
      - {series: 'perflog_disk_size_bytes{instance="falling"}', values: 100000x12}
      - {series: 'perflog_disk_reserve_bytes{instance="falling"}', values: 100x12}
      - {series: 'perflog_disk_free_bytes{instance="falling"}', values: 2144-8x12}
      - {series: 'perflog_uploads_held_back{host="a"}', values: 1x12}
      - {series: 'perflog_uploads_held_back{host="b"}', values: 1x12}
    alert_rule_test:
      - eval_time: 2h
        alertname: PerflogUploadsHeldBack
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The store is short of disk space, and refuses the uploads of 2 of its hosts
              description: >-
                Add space or lower --keep-days. The store's log names the hosts. They keep their
                records meanwhile, until their spools are full.
      - eval_time: 2h
        alertname: PerflogStoreDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: falling}
            exp_annotations:
              summary: "The store's disk is filling up: 2kiB are free"
              description: "Add space or lower --keep-days. To see who uploads most, run: perfstore hosts"

  - name: A receiver alerts once it has failed for half an hour
    interval: 1m
    input_series:
      - {series: 'perflog_receiver_failing_seconds{receiver="line 2 of /r"}', values: 0+60x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: PerflogReceiverFailing}
      - eval_time: 35m
        alertname: PerflogReceiverFailing
        exp_alerts:
          - exp_labels: {severity: warning, receiver: line 2 of /r}
            exp_annotations:
              summary: "The store's messages do not reach the receiver on line 2 of /r"
              description: "They are kept meanwhile. The store's log says why."
