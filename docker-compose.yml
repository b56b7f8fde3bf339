# Upgate with PostgreSQL and Redis. Run `deploy/make-secrets > .env` first: see docs/deployment.md.
name: upgate

x-upgate: &upgate
  image: upgate:local
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  env_file:
    - path: upgate.env # Any other settings.
      required: false
  environment:
    UPGATE_DATABASE_URL: postgresql://upgate:${POSTGRES_PASSWORD:?run deploy/make-secrets > .env}@postgres:5432/upgate
    UPGATE_REDIS_URL: redis://:${REDIS_PASSWORD:?run deploy/make-secrets > .env}@redis:6379/0
    UPGATE_SECRET_KEY: ${UPGATE_SECRET_KEY:?run deploy/make-secrets > .env}
    UPGATE_ENCRYPTION_KEY: ${UPGATE_ENCRYPTION_KEY:?run deploy/make-secrets > .env}
    UPGATE_PUBLIC_URL: ${UPGATE_PUBLIC_URL:-http://127.0.0.1:8000}
    UPGATE_LOG_FORMAT: json
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-alive: &alive
  test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]
  interval: 15s
  start_period: 30s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: upgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-secrets > .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=upgate]
      interval: 5s
      start_period: 30s

  # Redis holds only hints, so it saves nothing and may evict.
  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - --save
      - ""
      - --maxmemory
      - 128mb
      - --maxmemory-policy
      - allkeys-lru
      - --requirepass
      - ${REDIS_PASSWORD:?run deploy/make-secrets > .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-secrets > .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *upgate
    build: .
    pull_policy: build
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *upgate
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=8)"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *upgate
    command: [worker, --alive-file, /tmp/alive]
    healthcheck: *alive
    deploy: {replicas: 2}

  scheduler:
    <<: *upgate
    command: [scheduler, --alive-file, /tmp/alive]
    healthcheck: *alive

volumes:
  postgres:
