# Callisto with two Celery workers and its store on S3. docs/deploying.md says what goes in .env and config/.
name: callisto

x-callisto: &callisto
  image: callisto
  pull_policy: never
  restart: unless-stopped
  init: true
  env_file: .env
  environment:
    CALLISTO_HOME: ${CALLISTO_HOME:?set it in .env to an s3:// URL}
    CALLISTO_BROKER_URL: redis://redis:6379/0
    CALLISTO_DAGSTER_URL: http://webserver:3000
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://dagster:${POSTGRES_PASSWORD:?set it in .env}@postgres/dagster
  volumes:
    - ./config:/etc/callisto:ro
    # What the server has received waits here, for whichever worker takes the events step.
    - spool:/home/callisto/.callisto
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  webserver:
    <<: *callisto
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace workspace.yaml
    # Dagster's UI has no login.
    ports: ["127.0.0.1:3000:3000"]

  daemon:
    <<: *callisto
    command: dagster-daemon run --workspace workspace.yaml

  worker:
    <<: *callisto
    command: celery -A dagster_celery.app worker --concurrency 1 --loglevel info
    deploy: { replicas: 2 }

  server:
    <<: *callisto
    command: callisto serve --host 0.0.0.0 --port 5000
    # Plain HTTP: publish it through a TLS proxy.
    ports: ["127.0.0.1:5000:5000"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username dagster
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: redis-server --appendonly yes
    volumes: ["redis:/data"]

volumes:
  postgres:
  redis:
  spool:
