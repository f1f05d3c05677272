# The Dagster instance that every process of a deployment shares.
storage:
  postgres:
    # postgresql+psycopg2://...: without the driver's name, SQLAlchemy 2.1 looks for one that Dagster lacks.
    postgres_url:
      env: DAGSTER_POSTGRES_URL

# Workers share no disk. Callisto's messages are in the event log; raw output goes to each process's own.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

telemetry:
  enabled: false

retention:
  sensor:
    purge_after_days:
      skipped: 7
