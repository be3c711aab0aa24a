# Prometheus alert rules, for one appliance or a fleet. They expect a scrape job named "tasuki".
groups:
  - name: tasuki
    rules:
      - alert: TasukiDown
        expr: up{job="tasuki"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: TasukiRateLow
        expr: >-
          tasuki_model_fps < 0.95 * tasuki_model_target_fps
          and tasuki_model_enabled == 1
          and on (instance, camera) tasuki_camera_up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} runs at {{ $value }} FPS, below its target"
      - alert: TasukiRateShort
        expr: tasuki_model_rate_short == 1 and on (instance, camera) tasuki_camera_up == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.model }} on {{ $labels.instance }} is short of its rate on {{ $labels.camera }}, by the cause
            "{{ $labels.cause }}". `tasuki status` says what to change
      - alert: TasukiReloadFailed
        expr: tasuki_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its changed configuration, and still runs the one before"
      - alert: TasukiModelFailing
        expr: tasuki_model_failing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} fails"
      - alert: TasukiCameraLost
        expr: tasuki_camera_up == 0 and on (instance, camera) tasuki_model_enabled == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The camera {{ $labels.camera }} on {{ $labels.instance }} gives no frames"
      - alert: TasukiCameraImpaired
        expr: tasuki_camera_impaired == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The camera {{ $labels.camera }} on {{ $labels.instance }} is impaired: {{ $labels.cause }}"
      - alert: TasukiThrottled
        expr: tasuki_throttled == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is throttling for heat"
      - alert: TasukiBrokerLost
        expr: tasuki_mqtt_connected == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its broker"
      - alert: TasukiSpoolNearlyFull
        expr: tasuki_spool_bytes > 0.8 * tasuki_spool_limit_bytes
        labels: { severity: warning }
        annotations:
          summary: "The spool of {{ $labels.instance }} will soon drop results"
      - alert: TasukiDroppingMessages
        expr: increase(tasuki_mqtt_dropped_messages_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has dropped messages of the kind \"{{ $labels.kind }}\""
      - alert: TasukiBrokerRefusing
        expr: tasuki_mqtt_refusing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The broker refuses the messages of {{ $labels.instance }}. `tasuki status` says why"
      - alert: TasukiDroppingEvents
        expr: increase(tasuki_dropped_events_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost events before they reached any output"
      - alert: TasukiDroppingSnapshots
        expr: >-
          increase(tasuki_mqtt_dropped_snapshots_total[10m]) > 0
          or increase(tasuki_history_dropped_snapshots_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has sent or stored events without their snapshots"
      - alert: TasukiDroppingResults
        expr: increase(tasuki_model_dropped_results_total[10m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} has given results that could not be used"
      - alert: TasukiDroppingPrintedLines
        expr: increase(tasuki_print_dropped_lines_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The reader of --print on {{ $labels.instance }} is too slow, and has lost lines"
      - alert: TasukiHistoryDroppingEvents
        expr: increase(tasuki_history_dropped_events_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The history of {{ $labels.instance }} has lost events to its disk"
      - alert: TasukiWebhookFailing
        expr: tasuki_webhook_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The receiver of the webhook {{ $labels.webhook }} of {{ $labels.instance }} is down, slow or refusing"
      - alert: TasukiWebhookDroppingEvents
        expr: increase(tasuki_webhook_dropped_events_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The webhook {{ $labels.webhook }} of {{ $labels.instance }} has given up events"
      - alert: TasukiWebhookDroppingSnapshots
        expr: increase(tasuki_webhook_dropped_snapshots_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The webhook {{ $labels.webhook }} of {{ $labels.instance }} sends events without their pictures"
      - alert: TasukiSpoolFailing
        expr: tasuki_spool_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its spool"
      - alert: TasukiHistoryFailing
        expr: tasuki_history_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its history"
      - alert: TasukiTotalsFailing
        expr: tasuki_totals_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write the totals of its zones and lines"
      - alert: TasukiStateFileFailing
        expr: tasuki_state_files_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write a file in its state folder. `tasuki status` says which"
      # A file that is set aside at the start is counted before the first scrape, so no increase shows it.
      - alert: TasukiSpoolReplaced
        expr: >-
          increase(tasuki_spool_replaced_total[1h]) > 0
          or tasuki_spool_replaced_total > 0 and tasuki_uptime_seconds < 3600
        labels: { severity: critical }
        annotations:
          summary: "The spool of {{ $labels.instance }} was deleted or set aside"
      - alert: TasukiHistoryReplaced
        expr: >-
          increase(tasuki_history_replaced_total[1h]) > 0
          or tasuki_history_replaced_total > 0 and tasuki_uptime_seconds < 3600
        labels: { severity: critical }
        annotations:
          summary: "The history of {{ $labels.instance }} was deleted or set aside"
      - alert: TasukiTotalsReplaced
        expr: >-
          increase(tasuki_totals_replaced_total[1h]) > 0
          or tasuki_totals_replaced_total > 0 and tasuki_uptime_seconds < 3600
        labels: { severity: warning }
        annotations:
          summary: "The file with the totals of {{ $labels.instance }} was deleted or set aside"
      - alert: TasukiStateFileReplaced
        expr: >-
          increase(tasuki_state_files_replaced_total[1h]) > 0
          or tasuki_state_files_replaced_total > 0 and tasuki_uptime_seconds < 3600
        labels: { severity: warning }
        annotations:
          summary: "A file in the state folder of {{ $labels.instance }} was deleted or set aside"
      - alert: TasukiClockUnset
        expr: tasuki_clock_unset == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} is not set"
      - alert: TasukiRestarting
        expr: resets(tasuki_uptime_seconds[1h]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in an hour"
