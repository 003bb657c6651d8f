# Prometheus rules for 'mcplc metrics'; see metrics.md. Name this file under rule_files.
#
# increase() misses what happened before a series was first scraped, as when a new server
# fails at once. So the rules that concern a server also take a series that was not there ten
# minutes ago, provided that the exporter was: its first scrape brings the whole history.
groups:
  - name: mcplc
    rules:
      - alert: McplcCrashLoop
        expr: |
          sum without (outcome) (
            (mcplc_failures_total - mcplc_failures_total offset 10m)
            or (mcplc_failures_total and ignoring (scope, server, outcome) mcplc_log_damaged offset 10m)
            or (mcplc_failures_total - min_over_time(mcplc_failures_total[10m]))
          ) >= 3
        annotations:
          summary: "{{ $labels.server }} failed three times in ten minutes; see 'mcplc explain'"

      - alert: McplcHang
        expr: |
          (mcplc_stops_total{cause="hung"} > min_over_time(mcplc_stops_total[10m]))
          or (mcplc_stops_total{cause="hung"} > 0
            unless mcplc_stops_total offset 10m
            and ignoring (scope, server, cause) mcplc_log_damaged offset 10m)
        annotations:
          summary: "{{ $labels.server }} hung and was stopped; see 'mcplc explain'"

      - alert: McplcCallHangs
        expr: mcplc_oldest_call_seconds > 300
        annotations:
          summary: "a call has waited for {{ $labels.server }} for five minutes; see 'mcplc calls'"

      - alert: McplcMemoryStop
        expr: |
          (mcplc_stops_total{cause="memory"} > min_over_time(mcplc_stops_total[10m]))
          or (mcplc_stops_total{cause="memory"} > 0
            unless mcplc_stops_total offset 10m
            and ignoring (scope, server, cause) mcplc_log_damaged offset 10m)
        annotations:
          summary: "{{ $labels.server }} went over its memory limit; see 'mcplc explain'"

      - alert: McplcGatewayCrash
        expr: |
          max without (owner) (
            mcplc_owner_crashes_total{owner!="wrapper"} > min_over_time(mcplc_owner_crashes_total[10m])
          )
        annotations:
          summary: "a gateway or its guard died; see 'mcplc explain'"

      - alert: McplcRefusals
        expr: |
          (mcplc_refusals_total > min_over_time(mcplc_refusals_total[10m]))
          or (mcplc_refusals_total > 0
            unless mcplc_refusals_total offset 10m
            and ignoring (scope, server) mcplc_log_damaged offset 10m)
        annotations:
          summary: "a limit refused to start {{ $labels.server }}; see 'mcplc ps'"

      - alert: McplcLogBehind
        expr: mcplc_log_behind == 1
        annotations:
          summary: "the log cannot be written, so the other metrics stand still; see whether its volume is full"
