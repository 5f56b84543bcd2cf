# Alerts on the store's /metrics/store. List this file under rule_files in prometheus.yml.
#
# The store has already decided what is an incident and when it ends, so that alert needs no `for`.

groups:
  - name: perflog
    rules:
      # While the store is down or too slow, each `perflog:` series keeps its last value, for up to a
      # week. So an outage resolves no alert, and raises none again.
      - record: perflog:unheard
        expr: max_over_time(perflog_scrape_complete[7d]) unless perflog_scrape_complete == 1
      - record: perflog:incident
        expr: perflog_incident or (perflog:incident and on (job, instance) perflog:unheard)
      - record: perflog:host_judged
        expr: perflog_host_judged or (perflog:host_judged and on (job, instance) perflog:unheard)
      - record: perflog:over_series_limit_records
        expr: perflog_over_series_limit_records or (perflog:over_series_limit_records and on (job, instance) perflog:unheard)
      - record: perflog:left_out_records
        expr: perflog_left_out_records or (perflog:left_out_records and on (job, instance) perflog:unheard)
      - record: perflog:uploads_held_back
        expr: perflog_uploads_held_back or (perflog:uploads_held_back and on (job, instance) perflog:unheard)
      - record: perflog:archive_partial
        expr: perflog_archive_partial or (perflog:archive_partial and on (job, instance) perflog:unheard)

      - alert: PerflogIncident
        expr: max without (summary, advice) (perflog:incident) == 1
        annotations:
          summary: >-
            {{- $same := printf "perflog:incident{host=%q,incident=%q}" $labels.host $labels.incident -}}
            {{ $labels.host }}: {{ with query $same }}{{ first . | label "summary" }}{{ end }}
          description: >-
            {{- $same := printf "perflog:incident{host=%q,incident=%q}" $labels.host $labels.incident -}}
            {{ with query $same }}{{ first . | label "advice" }} {{ end -}}
            For more, run: perfstore findings --host {{ $labels.host }}

      # A new host can be judged well within a day.
      - alert: PerflogCannotTell
        expr: perflog:host_judged == 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} cannot be judged, so a slowdown there would raise no alert"
          description: "For the reason, run: perfstore findings --host {{ $labels.host }}"

      - alert: PerflogTooManySeries
        expr: perflog:over_series_limit_records > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has too many series, so pages and findings lack some"
          description: Look for a program there that puts an id in a metric's name.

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
          last_over_time(perflog_disk_free_bytes[1d]) < last_over_time(perflog_disk_size_bytes[1d]) / 4
          and predict_linear(perflog_disk_free_bytes[1d], 7 * 86400)
            < 2 * last_over_time(perflog_disk_reserve_bytes[1d])
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The store's disk is filling up: {{ $value | humanize1024 }}B are free"
          description: "Add space or lower --keep-days. To see who uploads most, run: perfstore hosts"

      - alert: PerflogUploadsHeldBack
        expr: count without (host) (perflog:uploads_held_back) > 0
        labels:
          severity: critical
        annotations:
          summary: "The store is short of disk space, and refuses the uploads of {{ $value }} of its hosts"
          description: >-
            Add space or lower --keep-days. The store's log names the hosts. They keep their records
            meanwhile, until their spools are full.

      - alert: PerflogReceiverFailing
        expr: perflog_receiver_failing_seconds > 1800
        labels:
          severity: warning
        annotations:
          summary: "The store's messages do not reach the receiver on {{ $labels.receiver }}"
          description: "They are kept meanwhile. The store's log says why."

      - alert: PerflogRecordsLeftOut
        expr: perflog:left_out_records > 0
        labels:
          severity: warning
        annotations:
          summary: "Answers lack {{ $value }} records of {{ $labels.host }}: the archive is damaged"
          description: "On the store, run: perfstore verify"

      - alert: PerflogArchivePartial
        expr: perflog:archive_partial > 0
        labels:
          severity: warning
        annotations:
          summary: Part of the store's archive is missing, so answers may lack records
          description: "On the store, run: perfstore verify"
