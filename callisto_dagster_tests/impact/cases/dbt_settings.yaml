base:
  dbt_project.yml: "{name: ferry, profile: ferry}"
  models/sources.yml: "sources: [{name: land, tables: [{name: trips}]}]"
  models/trips.sql: select id, fare, sailed, booked from {{ source('land', 'trips') }}
cases:
  harmless settings are safe:
    head:
      dbt_project.yml: |
        name: ferry
        profile: ferry
        require-dbt-version: ">=1.8"
        flags: {send_anonymous_usage_stats: false}
        models: {ferry: {+materialized: table, +transient: true, +snowflake_warehouse: big, +tags: [daily]}}
      models/a.yml: |
        common: &id {name: id, desciption: The trip, data_tests: [{unique: {config: {severity: warn}}}]}
        models: [{name: trips, meta: {team: a}, config: {cluster_by: [sailed], query_tag: x}, columns: [*id]}]
      models/sources.yml: "sources: [{name: land, loader: x, tables: [{name: trips, config: {freshness: null}}]}]"
    verdict: safe
  an unknown config key is unread:
    head: {models/trips.sql: "\n{{ config(keep_days=7) }} select id, fare, sailed, booked from {{ source('land', 'trips') }}"}
    verdict: unknown
    says: ["the setting `keep_days`"]
  a folder's setting is judged on the models that it reaches:
    head: {dbt_project.yml: "{name: ferry, profile: ferry, models: {ferry: {+hours_to_expiration: 4321}}}"}
    verdict: unknown
    says: ["`hours_to_expiration`", dbt_project.yml]
    never: ["4321"]
  a folder's setting that reaches no model is safe:
    head: {dbt_project.yml: "{name: ferry, profile: ferry, models: {ferry: {old: {+hours_to_expiration: 4}}}}"}
    verdict: safe
  a setting that moves to another file is safe:
    base: {models/a.yml: "models: [{name: trips, config: {hours_to_expiration: 4}}]"}
    head: {models/a.yml: null, dbt_project.yml: "{name: ferry, profile: ferry, models: {+hours_to_expiration: 4}}"}
    verdict: safe
  a new model may have any setting:
    head: {models/new.sql: "{{ config(keep_days=7) }} select 1 as one"}
    verdict: safe
    impacts: [added new]
  a source's external location is unread:
    head: {models/sources.yml: "sources: [{name: land, tables: [{name: trips, external: {location: '@b'}}]}]"}
    verdict: unknown
    says: ["`external`"]
  a column's policy tags are unread:
    head: {models/a.yml: "models: [{name: trips, columns: [{name: fare, policy_tags: [secret]}]}]"}
    verdict: unknown
    says: ["`policy_tags` of the column `fare`"]
  a flag is unread:
    head: {dbt_project.yml: "{name: ferry, profile: ferry, flags: {warn_error: true}}"}
    verdict: unknown
  an unknown section is unread:
    head: {models/a.yml: "retention: {trips: 7}"}
    verdict: unknown
  an absent package's config is unread:
    base: {packages.yml: &desk "packages: [{package: acme/desk, version: 1.0.0}]"}
    head: {dbt_project.yml: "{name: ferry, profile: ferry, models: {desk: {staging: {+enabled: false}}}}"}
    verdict: unknown
  an absent package's variable is unread:
    base: {packages.yml: *desk}
    head: {dbt_project.yml: "{name: ferry, profile: ferry, vars: {desk: {history: false}}}"}
    verdict: unknown
    says: ["`history` of the package `desk`"]
  a switch to a custom materialization is unread:
    head: {models/a.yml: "models: [{name: trips, config: {materialized: scd}}]"}
    verdict: unknown
  a custom materialization may read any setting:
    base: {models/a.yml: "models: [{name: trips, config: {materialized: scd, unique_key: id}}]"}
    head: {models/a.yml: "models: [{name: trips, config: {materialized: scd, unique_key: fare}}]"}
    verdict: unknown
  a table that turns incremental keeps other rows:
    base: {models/log.sql: "select id from {{ ref('trips') }}"}
    head: {models/a.yml: "models: [{name: log, config: {materialized: incremental}}]"}
    verdict: changes
    impacts: [changed log.id]

  a new grant is safe:
    base: {models/a.yml: &granted "models: [{name: trips, config: {grants: {select: [bi]}}}]"}
    head: {models/a.yml: "models: [{name: trips, config: {grants: {select: [ops, bi]}}}]"}
    verdict: safe
  a withdrawn grant is a change:
    base: {models/a.yml: *granted}
    head: {models/a.yml: "models: [{name: trips, config: {grants: {select: []}}}]"}
    verdict: changes
    impacts: [changed trips]
    says: ["withdraws `select` from `bi`"]
  a grant that replaces the folder's withdraws it:
    base: {dbt_project.yml: &to_ops "{name: ferry, profile: ferry, models: {+grants: {select: [ops]}}}"}
    head: {models/a.yml: *granted}
    verdict: changes
    impacts: [changed trips]
  a grant that adds to the folder's is safe:
    base: {dbt_project.yml: *to_ops}
    head: {models/a.yml: "models: [{name: trips, config: {grants: {+select: [bi]}}}]"}
    verdict: safe

  a predicate's column is dropped:
    base:
      models/log.sql: "select id, fare from {{ ref('trips') }}"
      models/a.yml: |
        models:
          - name: log
            config: {materialized: incremental, unique_key: id, on_schema_change: sync_all_columns,
                     incremental_predicates: ["DBT_INTERNAL_DEST.fare > 0"]}
    head: {models/log.sql: "select id from {{ ref('trips') }}"}
    verdict: breaks
    impacts: ["fails log :1"]
  a microbatch parent loses its event time column:
    base: &batches
      models/a.yml: "models: [{name: trips, config: {event_time: booked}}]"
      models/days.sql: |
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='sailed',
                  begin='2024-01-01', batch_size='day') }}
        select sailed from {{ ref('trips') }}
    head: {models/trips.sql: &no_booked "select id, fare, sailed from {{ source('land', 'trips') }}"}
    verdict: breaks
    impacts: [removed trips.booked, "fails days :1"]
  a microbatch parent changes its event time:
    base: *batches
    head: {models/a.yml: "models: [{name: trips, config: {event_time: sailed}}]"}
    verdict: changes
    impacts: [changed days.sailed]
  a microbatch model stops filtering a parent:
    base: *batches
    head:
      models/days.sql: |
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='sailed',
                  begin='2024-01-01', batch_size='day') }}
        select sailed from {{ ref('trips').render() }}
    verdict: changes
    impacts: [changed days.sailed]
  a microbatch model looks further back:
    base: *batches
    head: {dbt_project.yml: "{name: ferry, profile: ferry, models: {+lookback: 3}}"}
    verdict: changes
    impacts: [changed days.sailed]
  an event time that no microbatch model reads is safe:
    head: {models/a.yml: "models: [{name: trips, config: {event_time: sailed}}]"}
    verdict: safe
  new partitions change what an overwrite keeps:
    base:
      profiles.yml: "ferry: {outputs: {prod: {type: bigquery, project: p, dataset: d}}}"
      models/log.sql: "{{ config(materialized='incremental', incremental_strategy='insert_overwrite') }} select sailed from {{ ref('trips') }}"
      models/a.yml: "models: [{name: log, config: {partition_by: {field: sailed, granularity: day}}}]"
    head: {models/a.yml: "models: [{name: log, config: {partition_by: {field: sailed, granularity: month}}}]"}
    verdict: changes
    impacts: [changed log.sailed]
  a Trino table's partition column is dropped:
    base:
      profiles.yml: "ferry: {outputs: {prod: {type: trino, database: p, schema: d}}}"
      models/a.yml: |
        models: [{name: trips, config: {materialized: table, properties: {partitioning: "ARRAY['day(booked)']"}}}]
    head: {models/trips.sql: *no_booked}
    verdict: breaks
    impacts: ["fails trips :1"]
  a sort key that the adapter may not use is a guess:
    base: {models/a.yml: "models: [{name: trips, config: {materialized: table, sort: booked}}]"}
    head: {models/trips.sql: *no_booked}
    verdict: changes
    impacts: [removed trips.booked, "fails sort_trips inferred :1"]
  elementary's timestamp column is dropped:
    base:
      packages.yml: "packages: [{package: elementary-data/elementary, version: 0.16.0}]"
      models/a.yml: |
        models: [{name: trips, config: {elementary: {timestamp_column: booked}}, tests: [elementary.volume_anomalies]}]
    head: {models/trips.sql: *no_booked}
    verdict: breaks
    impacts: [removed trips.booked, "fails elementary_volume_anomalies_trips :1", "fails elementary_trips inferred :1"]
  a column among an unknown test's arguments is a guess:
    base:
      packages.yml: *desk
      models/a.yml: &in_order "models: [{name: trips, tests: [{desk.in_order: {first: booked, unit: day}}]}]"
    head: {models/trips.sql: *no_booked}
    verdict: changes
    impacts: [removed trips.booked, "fails desk_in_order_trips inferred :1"]
  an unknown test's other words are no columns:
    base: {packages.yml: *desk}
    head: {models/a.yml: *in_order}
    verdict: safe
  a source's freshness column is dropped by the model that builds it:
    base:
      models/a.yml: |
        sources:
          - {name: ferry, loaded_at_field: booked, freshness: {warn_after: {count: 1, period: day}}, tables: [{name: trips}]}
    head: {models/trips.sql: *no_booked}
    verdict: breaks
    impacts: [removed trips.booked, "fails freshness_trips :2"]
  a contract's type changes over a column of unknown type:
    base:
      models/log.sql: "select id from {{ ref('trips') }}"
      models/a.yml: "models: [{name: log, config: {contract: {enforced: true}}, columns: [{name: id, data_type: text}]}]"
    head:
      models/a.yml: "models: [{name: log, config: {contract: {enforced: true}}, columns: [{name: id, data_type: int}]}]"
    verdict: unknown
    says: ["the contract's type for `id`"]

  a measure's column is dropped:
    base:
      models/a.yml: &semantic |
        semantic_models:
          - {name: sailings, model: "ref('trips')", measures: [{name: early, agg: max, expr: sailed - booked}]}
    head: {models/trips.sql: *no_booked}
    verdict: breaks
    impacts: [removed trips.booked, "fails semantic model sailings :2", "fails semantic model sailings.early"]
  a dimension's column is dropped, in the model's own entry:
    base: {models/a.yml: "models: [{name: trips, semantic_model: {enabled: true}, columns: [{name: booked, dimension: time}]}]"}
    head: {models/trips.sql: *no_booked}
    verdict: breaks
    impacts: [removed trips.booked, "fails semantic model trips :1", "fails semantic model trips.booked"]
  an edited measure changes:
    base: {models/a.yml: *semantic}
    head:
      models/a.yml: |
        semantic_models:
          - {name: sailings, model: "ref('trips')", measures: [{name: early, agg: min, expr: sailed - booked}]}
    verdict: changes
    impacts: [changed semantic model sailings.early]
  a measure's label is safe:
    base: {models/a.yml: *semantic}
    head:
      models/a.yml: |
        semantic_models:
          - {name: sailings, model: "ref('trips')", measures: [{name: early, label: x, agg: max, expr: sailed - booked}]}
    verdict: safe
