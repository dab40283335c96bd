apiVersion: 1
providers:
  - {name: spanlife, type: file, options: {path: /etc/grafana/dashboards}}
