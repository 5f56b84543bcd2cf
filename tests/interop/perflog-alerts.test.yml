# For `promtool test rules`.
rule_files: [../../etc/prometheus/perflog-alerts.yml]

tests:
  - name: A slowdown outlasts two lost scrapes, and then ends
    interval: 1m
    input_series:
      - series: perflog_finding{host="a", kind="slower", system="backends", metric="lrmscalltiming"}
        values: _ 1 1 stale _ 1 stale
      - series: perflog_finding_ratio{host="a", kind="slower", system="backends", metric="lrmscalltiming"}
        values: _ 3 4.12 stale _ 4.12 stale
      - series: perflog_finding_onset_timestamp_seconds{host="a", kind="slower", system="backends", metric="lrmscalltiming"}
        values: _ 1798761600 1798761600 stale
      - series: perflog_finding_info{host="a", kind="slower", system="backends", metric="lrmscalltiming", params="command=squeue", lead="batchjobs PENDING"}
        values: _ 1 1 stale
      - series: perflog_finding_ratio{host="b", kind="slower", system="backends", metric="lrmscalltiming"}
        values: 9x10
    alert_rule_test:
      - {eval_time: 0m, alertname: PerflogSlower}
      - eval_time: 4m
        alertname: PerflogSlower
        exp_alerts:
          - exp_labels: {severity: warning, host: a, kind: slower, system: backends, metric: lrmscalltiming}
            exp_annotations:
              summary: "a: lrmscalltiming is 4.1 times slower than usual"
              description: >-
                It began at 2027-01-01 00:00:00 +0000 UTC. It lies in command=squeue.
                The likeliest lead is batchjobs PENDING, which is a correlation.
                For more, run: perfstore findings --host a
      - {eval_time: 4m, alertname: PerflogFailing}
      - {eval_time: 11m, alertname: PerflogSlower}

  - name: Each kind has its alert, whatever a host calls its metric
    interval: 1m
    input_series:
      - {series: 'perflog_finding{host="a", kind="drift", system="arex", metric="x\"} or {{"}', values: 1}
      - {series: 'perflog_finding_ratio{host="a", kind="drift", system="arex", metric="x\"} or {{"}', values: 2}
      - {series: 'perflog_finding{host="a", kind="failing", system="data", metric="transferfailed"}', values: 1}
      - {series: 'perflog_finding{host="a", kind="stopped", system="infosys", metric="providertiming"}', values: 1}
      - {series: 'perflog_finding{host="b", kind="silent"}', values: 1}
    alert_rule_test:
      - eval_time: 1m
        alertname: PerflogSlower
        exp_alerts:
          - exp_labels: {severity: warning, host: a, kind: drift, system: arex, metric: 'x"} or {{'}
            exp_annotations:
              summary: 'a: x"} or {{ is 2.0 times slower than usual'
              description: &more "For more, run: perfstore findings --host a"
      - eval_time: 1m
        alertname: PerflogFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: a, kind: failing, system: data, metric: transferfailed}
            exp_annotations:
              summary: "a: transferfailed shows far more failures than usual"
              description: *more
      - eval_time: 1m
        alertname: PerflogStopped
        exp_alerts:
          - exp_labels: {severity: critical, host: a, kind: stopped, system: infosys, metric: providertiming}
            exp_annotations:
              summary: "a: providertiming has stopped, though the host goes on"
              description: *more
      - eval_time: 1m
        alertname: PerflogSilent
        exp_alerts:
          - exp_labels: {severity: critical, host: b, kind: silent}
            exp_annotations:
              summary: b has stopped sending records
              description: "On that host, run: perforator status"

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
