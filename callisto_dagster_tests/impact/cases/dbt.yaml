base:
  dbt_project.yml: "{name: shop, profile: shop, vars: {rate: 2}}"
  macros/cents.sql: "{% macro cents(column) %}{{ column }} / 100{% endmacro %}"
  models/sources.yml: "sources: [{name: raw, tables: [{name: orders}]}]"
  models/stg.sql: select id, {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}
  models/daily.sql: |
    {{ config(meta={'owner': 'analytics'}) }}
    select kind,
      sum(amount) * {{ var('rate') }} as revenue
    from {{ ref('stg') }} group by kind
cases:
  a macro reaches the models that call it:
    head: {macros/cents.sql: "{% macro cents(column) %}{{ column }} / 1000{% endmacro %}"}
    verdict: changes
    impacts: [changed stg.amount, changed daily.revenue]
    says: ['"owners":["analytics"]']
  a variable reaches the models that use it:
    head: {dbt_project.yml: "{name: shop, profile: shop, vars: {rate: 3}}"}
    verdict: changes
    impacts: [changed daily.revenue]
  a macro that renders the same is safe:
    head: {macros/cents.sql: "{% macro cents(name) %}{{ name }} / 100{% endmacro %}"}
    verdict: safe
  a deleted model fails its ref:
    head: {models/stg.sql: null}
    verdict: breaks
    impacts: [removed stg, "fails daily :4"]
  a test on a removed column fails:
    base: {models/schema.yml: "models: [{name: stg, columns: [{name: id, tests: [not_null]}]}]"}
    head: {models/stg.sql: "select {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}"}
    verdict: breaks
    impacts: [removed stg.id, "fails not_null_stg_id :1"]
    says: ['"kind":"test"']
  a test is not listed for a change of values:
    base: {models/schema.yml: "models: [{name: daily, columns: [{name: revenue, tests: [not_null]}]}]"}
    head: {dbt_project.yml: "{name: shop, profile: shop, vars: {rate: 3}}"}
    verdict: changes
    impacts: [changed daily.revenue]
  a contract on a removed column fails:
    base:
      models/schema.yml: |
        models:
          - name: daily
            config: {contract: {enforced: true}}
            columns: [{name: kind, data_type: text}, {name: revenue, data_type: number}]
    head: {models/daily.sql: "select kind from {{ ref('stg') }} group by kind"}
    verdict: breaks
    impacts: [fails daily]
    says: ["its contract requires `revenue`"]
  an exposure is a consumer with its owner:
    base:
      models/exposures.yml: "exposures: [{name: board, type: dashboard, owner: {name: finance}, depends_on: [\"ref('daily')\"]}]"
    head: {dbt_project.yml: "{name: shop, profile: shop, vars: {rate: 3}}"}
    verdict: changes
    impacts: [changed daily.revenue, changed board declared]
    says: [finance, dashboard]
  an exposure may break when a column goes:
    base:
      models/exposures.yml: "exposures: [{name: board, type: dashboard, owner: {name: finance}, depends_on: [\"ref('daily')\"]}]"
    head: {models/daily.sql: "select kind from {{ ref('stg') }} group by kind"}
    verdict: changes
    impacts: [removed daily.revenue, fails board inferred]
  an added column does not disturb an exposure:
    base:
      models/exposures.yml: "exposures: [{name: board, type: dashboard, owner: {name: finance}, depends_on: [\"ref('stg')\"]}]"
    head: {models/stg.sql: "select id, {{ cents('amount') }} as amount, kind, note from {{ source('raw', 'orders') }}"}
    verdict: safe
    impacts: [added stg.note]
  only the incremental mode reads the column:
    base:
      models/log.sql: |
        {{ config(materialized='incremental') }}
        select kind from {{ ref('stg') }}
        {% if is_incremental() %} where id > 5 {% endif %}
    head: {models/stg.sql: "select {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}"}
    verdict: breaks
    impacts: [removed stg.id, "fails log :3"]
  an incremental model needs a full refresh for a new column:
    base:
      models/log.sql: |
        {{ config(materialized='incremental', unique_key='id') }}
        select id from {{ ref('stg') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    head:
      models/log.sql: |
        {{ config(materialized='incremental', unique_key='id') }}
        select id, kind from {{ ref('stg') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    verdict: safe
    impacts: [added log.kind]
    says: [needs a full refresh]
  an incremental model downstream keeps its history:
    base: {models/log.sql: "{{ config(materialized='incremental') }} select id, amount from {{ ref('stg') }}"}
    head: {macros/cents.sql: "{% macro cents(column) %}{{ column }} / 1000{% endmacro %}"}
    verdict: changes
    impacts: [changed stg.amount, changed daily.revenue, changed log.amount]
    says: [keeps its earlier rows]
  what passes through an unknown macro is inferred:
    base: {models/fx.sql: "select kind, {{ money.convert('revenue') }} as euros, kind as again from {{ ref('daily') }}"}
    head: {dbt_project.yml: "{name: shop, profile: shop, vars: {rate: 3}}"}
    verdict: changes
    impacts: [changed daily.revenue, changed fx.euros inferred]
  a column that is handed to an unknown macro may break:
    base: {models/fx.sql: "select kind, {{ money.convert('revenue') }} as euros from {{ ref('daily') }}"}
    head: {models/daily.sql: "select kind from {{ ref('stg') }} group by kind"}
    verdict: changes
    impacts: [removed daily.revenue, "fails fx inferred :1", fails fx.euros inferred]
  a python model that the change reaches is never safe:
    base: {models/score.py: "def model(dbt, session):\n    return dbt.ref('daily')\n"}
    head: {dbt_project.yml: "{name: shop, profile: shop, vars: {rate: 3}}"}
    verdict: changes
    impacts: [changed daily.revenue, changed score.revenue]
  an edited python model lists what is downstream:
    base: {models/score.py: "def model(dbt, session):\n    return dbt.ref('daily')\n", models/use.sql: "select kind from {{ ref('score') }}"}
    head: {models/score.py: "def model(dbt, session):\n    return dbt.ref('daily').limit(1)\n"}
    verdict: changes
    impacts: [changed score.kind, changed score.revenue, changed use.kind]
  the error of an ephemeral model is its reader's:
    base:
      models/step.sql: "{{ config(materialized='ephemeral') }} select id from {{ ref('stg') }}"
      models/use.sql: "select id from {{ ref('step') }}"
    head: {models/stg.sql: "select {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}"}
    verdict: breaks
    impacts: [removed stg.id, "fails step :1", fails step.id, fails use, fails use.id]
  dbt recreates its star views:
    base: {models/every.sql: "{{ config(materialized='view') }} select * from {{ ref('stg') }}"}
    head: {models/stg.sql: "select id, {{ cents('amount') }} as amount, kind, note from {{ source('raw', 'orders') }}"}
    verdict: safe
    impacts: [added stg.note, added every.note]
    never: [run again]
  the star macro follows its parent:
    base: {models/most.sql: "select {{ dbt_utils.star(ref('stg'), except=['kind']) }} from {{ ref('stg') }}"}
    head: {models/stg.sql: "select {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}"}
    verdict: changes
    impacts: [removed stg.id, removed most.id]
  a seed's renamed header changes no other column:
    base: {seeds/rates.csv: "code,rate\nx,1\n", models/use.sql: "select code from {{ ref('rates') }}"}
    head: {seeds/rates.csv: "code,factor\nx,1\n"}
    verdict: changes
    impacts: [removed rates.rate, added rates.factor]
    says: [is renamed to]
  documenting a source changes nothing:
    head: {models/sources.yml: "sources: [{name: raw, tables: [{name: orders, columns: [{name: id, data_type: int}]}]}]"}
    verdict: safe
  a model is tied to its table by name, and the change goes on past the repository:
    jobs:
      - {name: export, sql: "insert into prod.out.export select revenue from prod.marts.daily",
         inputs: {prod.marts.daily: }, outputs: {prod.out.export: amount}}
    head: {models/daily.sql: "select kind from {{ ref('stg') }} group by kind"}
    verdict: breaks
    impacts: [removed daily.revenue, fails export, fails export.amount]
  a hook that deletes rows changes them:
    base: {models/log.sql: "select id from {{ ref('stg') }}"}
    head: {models/log.sql: "{{ config(post_hook='delete from {{ this }} where id < 0') }} select id from {{ ref('stg') }}"}
    verdict: changes
    impacts: [changed log.id]
  a hook that grants is safe:
    base: {models/log.sql: "select id from {{ ref('stg') }}"}
    head: {models/log.sql: "{{ config(post_hook='grant select on {{ this }} to role bi') }} select id from {{ ref('stg') }}"}
    verdict: safe
  a hook that writes elsewhere is unknown:
    base: {models/log.sql: "select id from {{ ref('stg') }}"}
    head: {models/log.sql: "{{ config(post_hook='delete from db.s.other') }} select id from {{ ref('stg') }}"}
    verdict: unknown
  a changed SQL header is unknown:
    base: {models/log.sql: "{% call set_sql_header(config) %}set a = 1;{% endcall %} select $a as a"}
    head: {models/log.sql: "{% call set_sql_header(config) %}set a = 2;{% endcall %} select $a as a"}
    verdict: unknown
  a refactor under an unchanged SQL header is safe:
    base: {models/log.sql: "{% call set_sql_header(config) %}set a = 1;{% endcall %} select $a as a"}
    head: {models/log.sql: "{% call set_sql_header(config) %} set a = 1; {% endcall %} SELECT $a AS a"}
    verdict: safe
  a disabled model is deleted:
    head: {models/daily.sql: "{{ config(enabled=false) }} select 1 as one"}
    verdict: changes
    impacts: [removed daily]
  a project file that dbt cannot parse fails, and deletes nothing:
    head: {dbt_project.yml: "{name: [shop"}
    verdict: breaks
    impacts: ["fails dbt_project :2"]
  a table that becomes a view is safe:
    head: {models/stg.sql: "{{ config(materialized='table') }} select id, {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}"}
    verdict: safe
  a model that moves to another schema takes its readers along:
    head: {models/stg.sql: "{{ config(schema='staging') }} select id, {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}"}
    verdict: changes
    impacts: [removed stg, added stg]
  a hook that only unloads is a warning:
    base: {models/log.sql: "{{ config(post_hook='copy into @db.s.out from {{ this }}') }} select id from {{ ref('stg') }}"}
    head: {models/log.sql: "{{ config(post_hook='copy into @db.s.out from {{ this }}') }} select id, kind from {{ ref('stg') }}"}
    verdict: safe
    impacts: [added log.kind]
    says: [unloads to a stage]
  a manifest stands in for a model that needs the warehouse:
    base:
      models/wide.sql: "{% set found = run_query('call f()') %} select {{ found.columns[0].values()[0] }} as a, 2 as b"
      models/use.sql: "select b from {{ ref('wide') }}"
    head: {models/wide.sql: "{% set found = run_query('call f()') %} select {{ found.columns[0].values()[0] }} as a"}
    manifest:
      metadata: {project_name: shop}
      nodes:
        model.shop.wide:
          resource_type: model
          raw_code: "{% set found = run_query('call f()') %} select {{ found.columns[0].values()[0] }} as a"
          compiled_code: select 1 as a
    verdict: breaks
    impacts: [changed wide, changed wide.a, "fails use :1"]
  a model that turns ephemeral is gone for all but dbt:
    base: {jobs/ids.sql: create table db.m.ids as select id from shop.stg}
    head:
      models/stg.sql: |
        {{ config(materialized='ephemeral') }}
        select id, {{ cents('amount') }} as amount, kind from {{ source('raw', 'orders') }}
    verdict: breaks
    impacts: ["fails ids :1"]
    says: [which becomes ephemeral]
  a new model with its exposure is safe:
    head:
      models/kinds.sql: select kind from {{ ref('stg') }}
      models/uses.yml: "exposures: [{name: board, type: dashboard, depends_on: [\"ref('kinds')\"]}]"
    verdict: safe
    impacts: [added kinds]
  a seed's column type changes its values:
    base: {seeds/codes.csv: "code\n007\n"}
    head: {seeds/types.yml: "seeds: [{name: codes, config: {column_types: {code: varchar}}}]"}
    verdict: changes
    impacts: [changed codes.code]
