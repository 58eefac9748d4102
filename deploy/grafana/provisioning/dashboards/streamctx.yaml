apiVersion: 1
providers:
  - name: streamctx
    type: file
    options:
      path: /etc/grafana/dashboards
