# Scrapes daemons at fixed addresses; these are the Compose stack's.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # One job for all the instances that share a prefix. The rules need its name to begin with "streamctx".
  - job_name: streamctx
    # If the daemons have a token:
    # authorization:
    #   credentials_file: /etc/prometheus/secrets/streamctx/token
    static_configs:
      - targets: ["daemon-1:8470", "daemon-2:8470"]
