# Three replicas behind nginx. docs/team.md has the steps.
x-replica: &replica
  image: kota:local
  pull_policy: never
  build: {context: ../../.., dockerfile: plugins/replicas/deploy/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  environment:
    KOTA_DATABASE_URL: postgresql://kota:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/kota
    KOTA_REDIS_URL: redis://redis
    KOTA_DRAIN_TIMEOUT: "30"
    KOTA_GUARDS: tokens,audit,replicas
    KOTA_ALLOWED_HOSTS: ${KOTA_ALLOWED_HOSTS:-}
    KOTA_TELEMETRY_LOG_FORMAT: json
    WORKBENCH_CONFIG: /config/workbench-config.json
  volumes: ["./config:/config:ro"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8084/ready')"]
    interval: 5s

services:
  kota1: *replica
  kota2: *replica
  kota3: *replica
  nginx:
    image: nginx:stable
    ports: ["127.0.0.1:8084:8084"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [kota1, kota2, kota3]
  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: kota, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}"}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, kota], interval: 2s}
  redis:
    image: redis:7

volumes:
  database:
