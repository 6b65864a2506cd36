# Longshift on one machine: `./compose/make-env`, then `docker compose up --detach --wait`. See docs/deployment.md.
name: longshift

x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  LONGSHIFT_DATABASE_URL: postgresql://longshift:${LONGSHIFT_DATABASE_PASSWORD:?run compose/make-env}@postgres/longshift
  LONGSHIFT_SECRET_KEY: ${LONGSHIFT_SECRET_KEY:?run compose/make-env}
  LONGSHIFT_BLOB_URL: s3://longshift/blobs
  AWS_ENDPOINT_URL: http://blobs:9000
  AWS_ACCESS_KEY_ID: longshift
  AWS_SECRET_ACCESS_KEY: ${BLOBS_SECRET:?run compose/make-env}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  # The default slot, from .env or your shell.
  OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
  OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  LONGSHIFT_MODEL: ${LONGSHIFT_MODEL:-}

x-longshift: &longshift
  image: longshift
  pull_policy: never # It is built here. A registry's image of this name is someone else's.
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    temporal-namespace: {condition: service_completed_successfully}
    blobs: {condition: service_healthy}

x-worker: &worker
  <<: *longshift
  environment:
    <<: *settings
    LONGSHIFT_DRAIN_SECONDS: "120"
  stop_grace_period: 130s
  pids_limit: 4096
  # All that bubblewrap needs, as an ordinary user with no capability.
  security_opt:
    - no-new-privileges:true
    - seccomp=./seccomp.json # Docker's own profile forbids making namespaces.
    - apparmor=unconfined # Docker's own profile forbids mounting, even inside one.
    - systempaths=unconfined # The kernel gives a sandbox no /proc of its own while parts of this one are masked.

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
  entrypoint: [/bin/sh, /set-up-temporal.sh]
  volumes: [./compose/set-up-temporal.sh:/set-up-temporal.sh:ro]
  restart: on-failure:10

services:
  api:
    <<: *longshift
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *settings
      LONGSHIFT_API_TOKEN: ${LONGSHIFT_API_TOKEN:?run compose/make-env}
      LONGSHIFT_PUBLIC_URL: ${LONGSHIFT_PUBLIC_URL:-http://localhost:8080}
      LONGSHIFT_TEMPORAL_UI_URL: http://localhost:8233
    ports: ["127.0.0.1:8080:8080"]
    security_opt: [no-new-privileges:true]
    volumes: [api:/var/lib/longshift]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/healthz')"]

  # Each worker is a host, with workspaces of its own. For another, add a service and a volume.
  worker-1:
    <<: *worker
    volumes: [worker-1:/var/lib/longshift]

  worker-2:
    <<: *worker
    volumes: [worker-2:/var/lib/longshift]

  postgres:
    image: pgvector/pgvector:0.8.1-pg18
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run compose/make-env}
      LONGSHIFT_DATABASE_PASSWORD: ${LONGSHIFT_DATABASE_PASSWORD:?run compose/make-env}
      TEMPORAL_DATABASE_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?run compose/make-env}
    volumes:
      - postgres:/var/lib/postgresql
      - ./compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1] # While it is being set up, it listens on its socket only.
      interval: 3s
      retries: 40

  temporal-schema:
    <<: *temporal-tools
    command: [schema]
    environment:
      SQL_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?run compose/make-env}
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DATABASE_PASSWORD:?run compose/make-env}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/longshift.yaml
    volumes: [./compose/temporal.yaml:/etc/temporal/config/dynamicconfig/longshift.yaml:ro]
    ports: ["127.0.0.1:7233:7233"] # It has no authentication.
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      retries: 60
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *temporal-tools
    command: [namespace]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"] # Nor has this.
    depends_on:
      temporal: {condition: service_healthy}

  # Lets the API show any worker's files, and one worker take over another's runs.
  blobs:
    image: rclone/rclone:1.73.3
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/longshift && exec rclone serve s3 /data --addr :9000"]
    environment:
      RCLONE_AUTH_KEY: '"longshift,${BLOBS_SECRET:?run compose/make-env}"'
    volumes: [blobs:/data]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "9000"]
      interval: 3s

  collector:
    image: otel/opentelemetry-collector:0.148.0
    restart: unless-stopped
    volumes: [./compose/collector.yaml:/etc/otelcol/config.yaml:ro]
    ports: ["127.0.0.1:8889:8889"] # Metrics, for Prometheus.

volumes:
  api:
  worker-1:
  worker-2:
  postgres:
  blobs:
