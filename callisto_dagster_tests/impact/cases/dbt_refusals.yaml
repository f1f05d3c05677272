# test_refusals_against_dbt.py requires that dbt itself builds each base, and refuses just the heads that break.
base:
  dbt_project.yml: "{name: ferry, profile: ferry}"
  profiles.yml: "ferry: {target: prod, outputs: {prod: {type: duckdb, path: ferry.duckdb, schema: main}}}"
  seeds/raw.csv: "id,port,fare,sailed,booked\n1,north,4,2024-01-02,2024-01-01\n"
  models/trips.sql: select id, port, fare, sailed, booked from {{ ref('raw') }}
  models/takings.sql: select port, sum(fare) as total from {{ ref('trips') }} group by 1
cases:
  a cycle fails each of its models:
    head: {models/trips.sql: "select id, port, fare, sailed, booked from {{ ref('raw') }} -- {{ ref('takings') }}"}
    verdict: breaks
    impacts: [fails trips, fails takings]
    says: ["`trips` → `takings` → `trips`"]
  a model that refs itself in a hook is a cycle:
    head:
      models/new.sql: |
        {{ config(post_hook="select 1 from {{ ref('new') }}") }} select 1 as one
    verdict: breaks
    impacts: [fails new]
  a ref in a plain comment makes no cycle:
    head: {models/trips.sql: "select id, port, fare, sailed, booked from {{ ref('raw') }} -- see ref('takings')"}
    verdict: safe
  two models with one name:
    head: {models/old/takings.sql: select 1 as one}
    verdict: breaks
    impacts: ["fails takings :1"]
    says: [models/old/takings.sql and models/takings.sql]
  a disabled namesake is no duplicate:
    head: {models/old/takings.sql: "{{ config(enabled=false) }} select 1 as one"}
    verdict: safe
  two seeds with one name:
    base: {seeds/ports.csv: "port\nnorth\n"}
    head: {seeds/old/ports.csv: "port\nnorth\n"}
    verdict: breaks
    impacts: ["fails ports :1"]
  two models with one table:
    head: {models/new.sql: "{{ config(alias='takings') }} select 1 as one"}
    verdict: breaks
    impacts: ["fails takings :1"]
  one alias in two schemas:
    head: {models/new.sql: "{{ config(alias='takings', schema='old') }} select 1 as one"}
    verdict: safe
    impacts: [added takings]
  a source table that is declared twice:
    base: {models/a.yml: "sources: [{name: land, tables: [{name: gates}]}]"}
    head: {models/b.yml: "sources: [{name: land, tables: [{name: gates}]}]"}
    verdict: breaks
    impacts: ["fails gates :1"]
  two entries for one model:
    base: {models/a.yml: "models: [{name: trips, config: {tags: [a]}}]"}
    head: {models/b.yml: "models: [{name: trips, config: {tags: [a]}}]"}
    verdict: breaks
    impacts: ["fails trips :1"]
  two entries for a model that does not exist:
    head: {models/b.yml: "models: [{name: old, config: {tags: [a]}}, {name: old}]"}
    verdict: safe
  one test twice on a column:
    head: {models/b.yml: "models: [{name: trips, columns: [{name: id, data_tests: [unique, not_null, unique]}]}]"}
    verdict: breaks
    impacts: ["fails trips :1"]
  both spellings of tests on a column:
    head: {models/b.yml: "models: [{name: trips, columns: [{name: id, data_tests: [unique], tests: [not_null]}]}]"}
    verdict: breaks
    impacts: ["fails trips :1"]
  two macros with one name:
    base: {macros/a.sql: "{% macro one() %}1{% endmacro %}"}
    head: {macros/b.sql: "{% macro one() %}1{% endmacro %}"}
    verdict: breaks
    impacts: [fails one]
  two macros with one name in one file:
    head: {macros/b.sql: "{% macro one() %}1{% endmacro %} {% macro one() %}2{% endmacro %}"}
    verdict: breaks
    impacts: [fails one]

  a private model fails its readers outside the group:
    base: {models/groups.yml: &groups "groups: [{name: harbour, owner: {name: Harbour}}]"}
    head: {models/a.yml: "models: [{name: trips, config: {group: harbour, access: private}}]"}
    verdict: breaks
    impacts: [fails takings]
    says: [is private to its group]
  a private model is open to its group:
    base: {models/groups.yml: *groups}
    head:
      dbt_project.yml: "{name: ferry, profile: ferry, models: {ferry: {+group: harbour}}}"
      models/a.yml: "models: [{name: trips, access: private, columns: [{name: id, data_tests: [unique]}]}]"
    verdict: safe
  a private model fails an exposure:
    base:
      models/groups.yml: *groups
      models/uses.yml: &board "exposures: [{name: board, type: dashboard, owner: {name: x}, depends_on: [\"ref('takings')\"]}]"
    head: {models/a.yml: "models: [{name: takings, config: {group: harbour, access: private}}]"}
    verdict: breaks
    impacts: ["fails board :1"]
  a private model fails another model's test:
    base:
      models/groups.yml: *groups
      models/b.yml: |
        models:
          - name: trips
            columns: [{name: port, data_tests: [{relationships: {arguments: {to: "ref('takings')", field: port}}}]}]
    head: {models/a.yml: "models: [{name: takings, config: {group: harbour, access: private}}]"}
    verdict: breaks
    impacts: ["fails relationships_trips :3"]
  a package that restricts access hides its protected models:
    base:
      packages.yml: "packages: [{local: dbt_packages/tides}]"
      dbt_packages/tides/dbt_project.yml: "{name: tides}"
      dbt_packages/tides/models/tide.sql: select 1 as height
      models/high.sql: select height from {{ ref('tides', 'tide') }}
    head: {dbt_packages/tides/dbt_project.yml: "{name: tides, restrict-access: true}"}
    verdict: breaks
    impacts: [fails high]
  a group that is no longer declared:
    base: {models/groups.yml: *groups, models/a.yml: "models: [{name: takings, config: {group: harbour}}]"}
    head: {models/groups.yml: null}
    verdict: breaks
    impacts: [fails takings]
  an access that dbt does not know:
    head: {models/a.yml: "models: [{name: takings, config: {access: secret}}]"}
    verdict: breaks
    impacts: [fails takings]
  a public ephemeral model:
    head: {models/new.sql: "{{ config(materialized='ephemeral', access='public') }} select 1 as one"}
    verdict: breaks
    impacts: ["fails new :1"]
  a latest version that does not exist:
    base: {models/new_v1.sql: select 1 as one, models/a.yml: "models: [{name: new, versions: [{v: 1}]}]"}
    head: {models/a.yml: "models: [{name: new, latest_version: 2, versions: [{v: 1}]}]"}
    verdict: breaks
    impacts: [fails new_v1]
  an exposure of a deleted model:
    base: {models/uses.yml: *board}
    head: {models/takings.sql: null}
    verdict: breaks
    impacts: [removed takings, "fails board :1", fails board declared]
  a disabled exposure of a deleted model:
    base:
      models/uses.yml: *board
      dbt_project.yml: "{name: ferry, profile: ferry, exposures: {ferry: {+enabled: false}}}"
    head: {models/takings.sql: null}
    verdict: changes
    impacts: [removed takings]

  a unit test's given column is dropped:
    base:
      models/unit.yml: &unit |
        unit_tests:
          - name: adds_up
            model: takings
            given:
              - input: ref('trips')
                rows: [{port: east, fare: 2, BOOKED: 2024-01-01}]
            expect: {format: csv, rows: "port,total\neast,2"}
    head: {models/trips.sql: &no_booked "select id, port, fare, sailed from {{ ref('raw') }}"}
    verdict: breaks
    impacts: [removed trips.booked, "fails adds_up_trips :5"]
  a unit test's expected column is renamed:
    base: {models/unit.yml: *unit}
    head: {models/takings.sql: "select port, sum(fare) as fares from {{ ref('trips') }} group by 1"}
    verdict: breaks
    impacts: [removed takings.total, added takings.fares, "fails adds_up_takings :7"]
  a unit test lacks the model's new input:
    base: {models/unit.yml: *unit}
    head:
      models/takings.sql: |
        -- depends_on: {{ ref('raw') }}
        select port, sum(fare) as total from {{ ref('trips') }} group by 1
    verdict: breaks
    impacts: ["fails adds_up :2"]
  a unit test needs no input of a branch that it does not take:
    base: {models/unit.yml: *unit}
    head:
      models/takings.sql: |
        select port, sum(fare) as total from {{ ref('trips') }} group by 1 {# {{ ref('raw') }} #} -- ref('raw')
    verdict: safe
  a unit test's model is deleted:
    base: {models/unit.yml: *unit}
    head: {models/takings.sql: null}
    verdict: breaks
    impacts: [removed takings, "fails adds_up :2"]
  a unit test's model is disabled:
    base: {models/unit.yml: *unit}
    head: {models/takings.sql: "{{ config(enabled=false) }} select 1 as one"}
    verdict: changes
    impacts: [removed takings]
  a unit test's input is deleted:
    base:
      models/spare.sql: select 1 as one
      models/unit.yml: &fixture |
        unit_tests:
          - name: adds_up
            model: takings
            given:
              - {input: "ref('trips')", format: csv, fixture: some_trips}
              - {input: "ref('spare')", rows: []}
            expect: {rows: [{total: 2}]}
      tests/fixtures/some_trips.csv: &some_trips "fare,booked\n2,2024-01-01\n"
    head: {models/spare.sql: null}
    verdict: breaks
    impacts: [removed spare, "fails adds_up :2"]
  a fixture file's column is dropped:
    base: &with_fixture
      {models/spare.sql: select 1 as one, models/unit.yml: *fixture, tests/fixtures/some_trips.csv: *some_trips}
    head: {models/trips.sql: *no_booked}
    verdict: breaks
    impacts: [removed trips.booked, "fails adds_up_trips :5"]
  a fixture file is updated with its model:
    base: *with_fixture
    head: {models/trips.sql: *no_booked, tests/fixtures/some_trips.csv: "fare\n2\n"}
    verdict: changes
    impacts: [removed trips.booked]
  a fixture file is deleted:
    base: *with_fixture
    head: {tests/fixtures/some_trips.csv: null}
    verdict: breaks
    impacts: ["fails adds_up :2"]

  a semantic model's ref is deleted:
    base:
      models/days.sql: select date '2024-01-01' as day
      models/semantic.yml: |
        models:
          - {name: days, time_spine: {standard_granularity_column: day}, columns: [{name: day, granularity: day}]}
        semantic_models:
          - {name: ports, model: "ref('takings')", entities: [{name: port, type: primary}]}
    head: {models/takings.sql: null}
    verdict: breaks
    impacts: [removed takings, "fails semantic model ports :4", "fails semantic model ports.port"]

  a contract's number becomes text:
    base:
      models/typed.sql: select cast(fare as integer) as fare, cast(sailed as date) as day from {{ ref('trips') }}
      models/a.yml: &contract |
        models:
          - name: typed
            config: {materialized: table, contract: {enforced: true}}
            columns: [{name: fare, data_type: int}, {name: day, data_type: date}]
    head: {models/typed.sql: "select cast(fare as text) as fare, cast(sailed as date) as day from {{ ref('trips') }}"}
    verdict: breaks
    impacts: [fails typed]
    says: ["its contract gives `fare` another type"]
  a contract's date becomes a timestamp:
    base: {models/typed.sql: &typed "select 1 as fare, date '2024-01-01' as day", models/a.yml: *contract}
    head: {models/typed.sql: "select 1 as fare, cast('2024-01-01' as timestamp) as day"}
    verdict: breaks
    impacts: [fails typed]
  a contract may use dbt's alias of a type:
    head:
      models/typed.sql: select cast(port as varchar) as port from {{ ref('trips') }}
      models/a.yml: "models: [{name: typed, config: {contract: {enforced: true}}, columns: [{name: port, data_type: string}]}]"
    verdict: safe
    impacts: [added typed]
  a contract's column has no type:
    head:
      models/typed.sql: select 1 as one
      models/a.yml: "models: [{name: typed, config: {contract: {enforced: true}}, columns: [{name: one}]}]"
    verdict: breaks
    impacts: [fails typed]
  an ephemeral model's contract is not enforced:
    head:
      models/typed.sql: "{{ config(materialized='ephemeral') }} select 1 as one"
      models/a.yml: "models: [{name: typed, config: {contract: {enforced: true}}, columns: [{name: two, data_type: int}]}]"
    verdict: safe
    impacts: [added typed]
  a contract on an incremental model that ignores new columns:
    head:
      models/typed.sql: "{{ config(materialized='incremental') }} select 1 as fare"
      models/a.yml: "models: [{name: typed, config: {contract: {enforced: true}}, columns: [{name: fare, data_type: int}]}]"
    verdict: breaks
    impacts: ["fails typed :1"]
  a constraint on a column that does not exist:
    head:
      models/typed.sql: select 1 as one
      models/a.yml: |
        models:
          - name: typed
            config: {materialized: table, contract: {enforced: true}}
            constraints: [{type: unique, columns: [two]}]
            columns: [{name: one, data_type: int}]
    verdict: breaks
    impacts: ["fails typed :1"]
  an unknown on_schema_change is taken for ignore:
    head: {models/log.sql: "{{ config(materialized='incremental', on_schema_change='keep') }} select 1 as one"}
    verdict: safe
    impacts: [added log]
  an unknown on_configuration_change:
    head: {models/log.sql: "{{ config(on_configuration_change='keep') }} select 1 as one"}
    verdict: breaks
    impacts: ["fails log :1"]
  a microbatch model with no begin:
    head:
      models/log.sql: |
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='sailed', batch_size='year') }}
        select sailed from {{ ref('trips') }}
    verdict: breaks
    impacts: ["fails log :1"]
  a microbatch model by the week:
    head:
      models/log.sql: |
        {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='sailed',
                  begin='2024-01-01', batch_size='week') }}
        select sailed from {{ ref('trips') }}
    verdict: breaks
    impacts: ["fails log :2"]
  a snapshot with no key:
    head: {snapshots/a.yml: "snapshots: [{name: past, relation: \"ref('trips')\", config: {strategy: check, check_cols: all}}]"}
    verdict: breaks
    impacts: ["fails past :1"]
  a snapshot by timestamp with no updated_at:
    head: {snapshots/a.yml: "snapshots: [{name: past, relation: \"ref('trips')\", config: {strategy: timestamp, unique_key: id}}]"}
    verdict: breaks
    impacts: ["fails past :1"]
  a seed's words do not fit its new type:
    base: {seeds/ports.csv: "port,berths\nnorth,2\n"}
    head: {seeds/a.yml: "seeds: [{name: ports, config: {column_types: {port: integer}}}]"}
    verdict: breaks
    impacts: [fails ports]
  a misspelt materialization:
    head: {models/log.sql: "{{ config(materialized='tabel') }} select 1 as one"}
    verdict: breaks
    impacts: ["fails log :1"]

  an entry with no name:
    head: {models/a.yml: "models: [{nam: trips, config: {tags: [a]}}]"}
    verdict: breaks
    impacts: ["fails a :1"]
  a column with no name:
    head: {models/a.yml: "models: [{name: trips, columns: [{data_tests: [unique]}]}]"}
    verdict: breaks
    impacts: ["fails a :1"]
  a section that is no list:
    head: {models/a.yml: "sources: {name: land, tables: [{name: gates}]}"}
    verdict: breaks
    impacts: ["fails a :1"]
  a section that has lost its last entry:
    base: {models/a.yml: "sources: [{name: land, tables: [{name: gates}]}]"}
    head: {models/a.yml: "sources:"}
    verdict: breaks
    impacts: ["fails a :1"]
  an empty list:
    head: {models/a.yml: "{sources: [], models: [{name: trips, config: {tags: [a]}, columns: []}]}"}
    verdict: safe
  an exposure of an unknown type:
    head: {models/a.yml: "exposures: [{name: board, type: sheet, owner: {name: x}}]"}
    verdict: breaks
    impacts: ["fails board :1"]
  a test's arguments beside its name:
    head:
      models/a.yml: "models: [{name: trips, columns: [{name: port, data_tests: [{accepted_values: null, values: [north]}]}]}]"
    verdict: breaks
    impacts: ["fails trips :1"]
  a misspelt test:
    head: {models/a.yml: "models: [{name: trips, columns: [{name: id, data_tests: [not_nul]}]}]"}
    verdict: breaks
    impacts: ["fails not_nul_trips :1"]
  a test's macro is deleted:
    base:
      tests/generic/paid.sql: "{% test paid(model) %} select 1 from {{ model }} where fare < 0 {% endtest %}"
      models/a.yml: "models: [{name: trips, data_tests: [paid]}]"
    head: {tests/generic/paid.sql: null}
    verdict: breaks
    impacts: ["fails paid_trips :1"]
  a docs block that is still used is deleted:
    base: &documented
      models/docs.md: "{% docs fare %}In cents.{% enddocs %}"
      models/trips.yml: |
        models: [{name: trips, columns: [{name: fare, description: "{{ doc('fare') }}"}]}]
    head: {models/docs.md: "{# {% docs fare %}In cents.{% enddocs %} #}"}
    verdict: breaks
    impacts: ["fails fare"]
    says: ['{"file":"models/docs.md","status":"read"']
  a docs block moves:
    base: *documented
    head: {models/docs.md: null, macros/docs.md: "{% docs fare %}In euros.{% enddocs %}"}
    verdict: safe
  a docs block is defined twice:
    base: *documented
    head: {models/more.md: "{% docs fare %}In euros.{% enddocs %}"}
    verdict: breaks
    impacts: ["fails fare"]
  bad Jinja in a description:
    head: {models/trips.yml: "models: [{name: trips, description: 'Written as {{ fare'}]"}
    verdict: breaks
    impacts: ["fails trips :1"]
  a semicolon at the end of a model:
    head: {models/takings.sql: "select port, sum(fare) as total from {{ ref('trips') }} group by 1;"}
    verdict: breaks
    impacts: ["fails takings :1"]
  an integer of another width under a contract:
    base:
      models/n.sql: select cast(1 as integer) as n
      models/n.yml: "models: [{name: n, config: {contract: {enforced: true}}, columns: [{name: n, data_type: integer}]}]"
    head: {models/n.sql: select cast(1 as bigint) as n}
    verdict: breaks
    impacts: [fails n]
  a macro's last tag is not closed:
    base: {macros/m.sql: "{% macro m() %}1{% endmacro %}"}
    head: {macros/m.sql: "{% macro m() %}1{% endmacro %"}
    verdict: breaks
    impacts: [fails m]
