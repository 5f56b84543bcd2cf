# Alerts on the store's /metrics/store. List this file under rule_files in prometheus.yml.
#
# A finding has already been held against the host's history, so it needs no `for`. Each rule looks
# back 5 minutes, so that a lost scrape or a restart of the store does not resolve an alert and
# raise it again. Scrape at least every 2 minutes.

groups:
  - name: perflog-hosts
    rules:
      - alert: PerflogSlower
        expr: max_over_time(perflog_finding{kind=~"slower|drift"}[5m])
        labels:
          severity: warning
        annotations:
          summary: >-
            {{- $same := printf "{host=%q,kind=%q,system=%q,metric=%q}[5m]" $labels.host $labels.kind $labels.system $labels.metric -}}
            {{ $labels.host }}: {{ $labels.metric }} is
            {{ with printf "last_over_time(perflog_finding_ratio%s)" $same | query }}{{ first . | value | printf "%.1f" }} times {{ end -}}
            slower than usual
          description: &details >-
            {{- $same := printf "{host=%q,kind=%q,system=%q,metric=%q}[5m]" $labels.host $labels.kind $labels.system $labels.metric -}}
            {{ with printf "last_over_time(perflog_finding_onset_timestamp_seconds%s)" $same | query -}}
            It began at {{ first . | value | humanizeTimestamp }}.
            {{ end -}}
            {{ with printf "topk(1, count_over_time(perflog_finding_info%s))" $same | query -}}
            {{ with first . | label "params" }}It lies in {{ . }}. {{ end -}}
            {{ with first . | label "lead" }}The likeliest lead is {{ . }}, which is a correlation. {{ end -}}
            {{ end -}}
            For more, run: perfstore findings --host {{ $labels.host }}

      - alert: PerflogFailing
        expr: max_over_time(perflog_finding{kind="failing"}[5m])
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.metric }} shows far more failures than usual"
          description: *details

      - alert: PerflogStopped
        expr: max_over_time(perflog_finding{kind="stopped"}[5m])
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.metric }} has stopped, though the host goes on"
          description: *details

      - alert: PerflogSilent
        expr: max_over_time(perflog_finding{kind="silent"}[5m])
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} has stopped sending records"
          description: "On that host, run: perforator status"

      # A new host can be judged well within a day.
      - alert: PerflogCannotTell
        expr: max_over_time(perflog_host_judged[5m]) == 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} cannot be judged, so a slowdown there would raise no alert"
          description: "For the reason, run: perfstore findings --host {{ $labels.host }}"

      - alert: PerflogTooManySeries
        expr: max_over_time(perflog_over_series_limit_records[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has too many series, so pages and findings lack some"
          description: Look for a program there that puts an id in a metric's name.

  - name: perflog-store
    rules:
      - alert: PerflogNoFindings
        expr: absent_over_time(perflog_scrape_complete[10m]) or max_over_time(perflog_scrape_complete[10m]) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The store is down or too slow, so no slowdown would raise an alert
          description: Look at the store's log, and at the target's error in Prometheus.

      # A disk that is mostly full but steady raises nothing: it must be near its reserve in a week.
      - alert: PerflogStoreDiskFilling
        expr: >-
          last_over_time(perflog_disk_free_bytes[10m]) < last_over_time(perflog_disk_size_bytes[10m]) / 4
          and predict_linear(perflog_disk_free_bytes[1d], 7 * 86400)
            < 2 * last_over_time(perflog_disk_reserve_bytes[10m])
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The store's disk is filling up: {{ $value | humanize1024 }}B are free"
          description: "Add space or lower --keep-days. To see who uploads most, run: perfstore hosts"

      - alert: PerflogUploadsHeldBack
        expr: count without (host) (max_over_time(perflog_uploads_held_back[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "The store is short of disk space, and refuses the uploads of {{ $value }} of its hosts"
          description: >-
            Add space or lower --keep-days. The store's log names the hosts. They keep their records
            meanwhile, until their spools are full.

      - alert: PerflogRecordsLeftOut
        expr: max_over_time(perflog_left_out_records[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Answers lack {{ $value }} records of {{ $labels.host }}: the archive is damaged"
          description: "On the store, run: perfstore verify"

      - alert: PerflogArchivePartial
        expr: max_over_time(perflog_archive_partial[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Part of the store's archive is missing, so answers may lack records
          description: "On the store, run: perfstore verify"
