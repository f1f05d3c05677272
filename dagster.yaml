# Dagster reads this from DAGSTER_HOME, or from the current folder when that is not set.
telemetry:
  enabled: false

# The pull request sensor ticks all day, and most ticks find nothing.
retention:
  sensor:
    purge_after_days:
      skipped: 7
