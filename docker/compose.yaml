# A stack to try streamctx on one machine: docker compose --file docker/compose.yaml up --build
# Nothing in it asks for a password, so every port is published on loopback only.
name: streamctx

x-streamctx: &streamctx
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  volumes: [/data] # one for each daemon, for its cold store
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka:
      condition: service_healthy

x-daemon: &daemon
  <<: *streamctx
  mem_limit: 2g
  restart: on-failure
  stop_grace_period: 15s

x-settings: &settings
  STREAMCTX_BOOTSTRAP_SERVERS: kafka:19092
  STREAMCTX_ALLOW_ANONYMOUS: "true"

services:
  kafka:
    image: apache/kafka:4.3.1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      # Containers connect to STACK, and programs on this machine to HOST.
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  daemon-1:
    <<: *daemon
    ports: ["127.0.0.1:8470:8470"]
    environment:
      <<: *settings
      STREAMCTX_ADVERTISE_URL: http://daemon-1:8470

  daemon-2:
    <<: *daemon
    ports: ["127.0.0.1:8471:8470"]
    environment:
      <<: *settings
      STREAMCTX_ADVERTISE_URL: http://daemon-2:8470

  crowd:
    <<: *streamctx
    command:
      - simulate
      - --bootstrap-servers=kafka:19092
      - --rate=200
      - --labels=1000000
      - --contexts=16
      - --annotators=200
    healthcheck:
      disable: true

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    volumes:
      - ../deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamctx.json
      # Anyone may look, and there is no admin account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"

volumes:
  kafka:
  prometheus:
