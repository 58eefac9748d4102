# Scrapes the pods of deploy/kubernetes, ready or not. It finds them in DNS, so it needs no access to the API.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  - job_name: streamctx
    authorization:
      credentials_file: /etc/prometheus/secrets/streamctx/token
    dns_sd_configs:
      - names: [streamctx-pods] # from another namespace: streamctx-pods.NAMESPACE.svc
        type: A
        port: 8470
