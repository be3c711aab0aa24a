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
          summary: "{{ $labels.instance }} has dropped messages for lack of room"
      - alert: TasukiRestarting
        expr: resets(tasuki_uptime_seconds[1h]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in an hour"
