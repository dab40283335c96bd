route:
  receiver: team
  group_by: [alertname, agent]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h

receivers:
  # Alerts show on Alertmanager's page. To be told of them, add a destination:
  - name: team
    # webhook_configs: [{url: "https://example.com/hook", send_resolved: true}]
