base:
  dbt_project.yml: "{name: shop, profile: shop}"
  profiles.yml: "shop: {outputs: {prod: {type: snowflake, database: db, schema: s}, dev: {type: snowflake, schema: me}}}"
  models/stg.sql: select id, amount, kind from raw.orders
  models/paid.sql: &paid "select id from {{ ref('stg') }} {% if var('paid', false) %} where kind = 'paid' {% endif %}"
cases:
  an edit in a branch for another variable:
    head: {models/paid.sql: "select id from {{ ref('stg') }} {% if var('paid', false) %} where kind = 'void' {% endif %}"}
    verdict: changes
    impacts: [changed paid.id]
    says: [a branch that depends on `paid`]
  a refactor of that branch and of its condition:
    head:
      models/paid.sql: |
        {% set only_paid = var("paid", False) %}
        select id from {{ ref('stg') }} as s {{ keep(only_paid) }}
      macros/keep.sql: "{% macro keep(flag) %}{% if not flag %}{% else %} WHERE s.kind = 'paid' {% endif %}{% endmacro %}"
    verdict: safe
  a variable that the config fixes needs no second branch:
    config: "[[repositories]]\nname = 'acme/shop'\nvariables = {paid = false}"
    repository: acme/shop
    head: {models/paid.sql: "select id from {{ ref('stg') }} {% if var('paid', false) %} where kind = 'void' {% endif %}"}
    verdict: safe
  a value that only the branch uses:
    base: {models/few.sql: "{% set most = 5 %} select id from {{ ref('stg') }} {% if target.name == 'ci' %} limit {{ most }} {% endif %}"}
    head: {models/few.sql: "{% set most = 6 %} select id from {{ ref('stg') }} {% if target.name == 'ci' %} limit {{ most }} {% endif %}"}
    verdict: changes
    impacts: [changed few.id]
  a branch inside a branch:
    base: {models/x.sql: "select {% if var('a', 0) %}{{ 1 if var('b', 0) else 2 }}{% else %}3{% endif %} as n, 0 as m"}
    head: {models/x.sql: "select {% if var('a', 0) %}{{ 9 if var('b', 0) else 2 }}{% else %}3{% endif %} as n, 0 as m"}
    verdict: changes
    impacts: [changed x.n]
  a loop over a variable that is empty by default:
    base: {models/x.sql: "select 1 as n from t where true {% for c in var('skip', []) %} and kind != '{{ c }}' {% endfor %}"}
    head: {models/x.sql: "select 1 as n from t where true {% for c in var('skip', []) %} and kind = '{{ c }}' {% endfor %}"}
    verdict: changes
    impacts: [changed x.n]
  a macro for another adapter:
    base:
      macros/a.sql: "{% macro n() %}{{ return(adapter.dispatch('n')()) }}{% endmacro %}{% macro default__n() %}1{% endmacro %}"
      macros/b.sql: "{% macro bigquery__n() %}1{% endmacro %}"
      models/x.sql: select {{ n() }} as n
    head: {macros/b.sql: "{% macro bigquery__n() %}2{% endmacro %}"}
    verdict: changes
    impacts: [changed x.n]
  a branch that constants rule out:
    base: {macros/a.sql: "{% macro n(chain) %}{{ 1 if chain == 'a' else 2 }}{% endmacro %}", models/x.sql: "select {{ n('a') }} as n"}
    head: {macros/a.sql: "{% macro n(chain) %}{{ 1 if chain == 'a' else 3 }}{% endmacro %}"}
    verdict: safe
  a branch that cannot be rendered:
    base: {models/x.sql: "select 1 as n {% if var('a', 0) %}{{ run_query('select 1') }}{% endif %}"}
    head: {models/x.sql: "select 1 as n {% if var('a', 0) %}{{ run_query('select 2') }}{% endif %}"}
    verdict: unknown
  a column that only a branch reads:
    head: {models/stg.sql: "select id, amount from raw.orders"}
    verdict: unknown
    impacts: [removed stg.kind, "fails paid inferred :1"]
    says: [fails only in a branch that depends on `paid`]
  a column that only a branch gives:
    base: {models/x.sql: "select 1 as n {% if var('a', 0) %}, 2 as m{% endif %}"}
    head: {models/x.sql: "select 1 as n {% if var('a', 0) %}, 2 as k{% endif %}"}
    verdict: unknown
  a reader that a variable enables may break:
    base: {models/x.sql: "{{ config(enabled=var('x', false)) }} select amount from {{ ref('stg') }}"}
    head: {models/stg.sql: "select id, kind from raw.orders"}
    verdict: unknown
    impacts: [removed stg.amount, "fails x inferred :1", fails x.amount inferred]
  a folder that a variable enables:
    base:
      dbt_project.yml: "{name: shop, profile: shop, models: {shop: {extra: {+enabled: \"{{ var('x', false) }}\"}}}}"
      models/extra/a.sql: select 1 as n, 2 as m
      models/extra/b.sql: select m from {{ ref('a') }}
    head: {models/extra/a.sql: select 1 as n}
    verdict: breaks
    impacts: [removed a.m, "fails b :1", fails b.m]
  another variable enables it:
    base: {models/x.sql: "{{ config(enabled=var('x', false)) }} select 1 as n"}
    head: {models/x.sql: "{{ config(enabled=var('y', false)) }} select 1 as n"}
    verdict: changes
    impacts: [changed x.n]
  a model that nothing can enable:
    base: {models/x.sql: "{{ config(enabled=false, alias=var('a', 'x')) }} select 1 as n"}
    head: {models/x.sql: "{{ config(enabled=false, alias=var('a', 'x')) }} select 2 as n"}
    verdict: safe
    says: [it is disabled]
  the version of a model for another adapter:
    base:
      models/one/x.sql: "{{ config(enabled=target.type == 'snowflake') }} select 1 as n"
      models/two/x.sql: "{{ config(enabled=target.type == 'duckdb') }} select 1 as n"
    head: {models/two/x.sql: "{{ config(enabled=target.type == 'duckdb') }} select 2 as n"}
    verdict: unknown
  a source that the project's own macro moves to another database:
    base:
      macros/source.sql: "{% macro source(a, b) %}{{ return(builtins.source(a, b).replace_path(database='lake')) }}{% endmacro %}"
      models/sources.yml: "sources: [{name: s, tables: [{name: stg}]}]"
      models/x.sql: select amount from {{ source('s', 'stg') }}
    head: {models/stg.sql: "select id, kind from raw.orders"}
    verdict: breaks
    impacts: [removed stg.amount, "fails x :1", fails x.amount]
  bad Jinja in a macro that nothing calls:
    head: {macros/a.sql: "{% macro a() %}{{ 1 + }}{% endmacro %}"}
    verdict: breaks
    impacts: [fails a]
  a macro that dbt itself calls:
    head: {macros/a.sql: "{% macro get_merge_sql(a) %}select 1{% endmacro %}"}
    verdict: unknown
  a macro for run-operation:
    base: {macros/a.sql: "{% macro purge() %}{% do run_query('delete from t where a > 1') %}{% endmacro %}"}
    head: {macros/a.sql: "{% macro purge() %}{% do run_query('delete from t where a > 0') %}{% endmacro %}"}
    verdict: unknown
  production's schema in the profile:
    head: {profiles.yml: "shop: {outputs: {prod: {type: snowflake, database: db, schema: t}, dev: {type: snowflake, schema: me}}}"}
    verdict: unknown
  a developer's schema in the profile:
    head: {profiles.yml: "shop: {outputs: {prod: {type: snowflake, database: db, schema: s}, dev: {type: snowflake, schema: you}}}"}
    verdict: safe
  a minor release of a package whose models are not read:
    base: {packages.yml: "packages: [{package: acme/monitor, version: 1.1.0}]"}
    head: {packages.yml: "packages: [{package: acme/monitor, version: 1.2.0}]"}
    verdict: safe
  a minor release of one whose models are:
    base: {packages.yml: "packages: [{package: acme/desk, version: 1.1.0}]", models/x.sql: "select a from {{ ref('tickets') }}"}
    head: {packages.yml: "packages: [{package: acme/desk, version: 1.2.0}]"}
    verdict: unknown
  a column that a hook adds:
    base:
      models/x.sql: "{{ config(post_hook='alter table {{ this }} add column extra int') }} select 1 as n"
      models/y.sql: select extra from {{ ref('x') }}
    head: {models/x.sql: select 1 as n}
    verdict: breaks
    impacts: [removed x.extra, "fails y :1", fails y.extra]
  a hook that cannot be read and names a removed column:
    base: {models/x.sql: "{{ config(post_hook=\"call protect('{{ this }}', 'm')\") }} select 1 as n, 2 as m"}
    head: {models/x.sql: "{{ config(post_hook=\"call protect('{{ this }}', 'm')\") }} select 1 as n"}
    verdict: unknown
    impacts: [removed x.m]
  a row access policy in a hook:
    base: {models/x.sql: "{{ config(post_hook='create or replace row access policy p on {{ this }} filter using (n = 1)') }} select 1 as n"}
    head: {models/x.sql: "{{ config(post_hook='create or replace row access policy p on {{ this }} filter using (n = 2)') }} select 1 as n"}
    verdict: changes
    impacts: [changed x.n]
    says: [row access policies change]
  a seed's hook:
    base: {seeds/a.csv: "n\n1\n", seeds/a.yml: "seeds: [{name: a, config: {post_hook: 'delete from {{ this }} where n = 1'}}]"}
    head: {seeds/a.yml: "seeds: [{name: a, config: {post_hook: 'delete from {{ this }} where n = 2'}}]"}
    verdict: unknown
  a function that takes another argument:
    base: &levy
      functions/levy.sql: a * 2
      functions/levy.yml: "functions: [{name: levy, arguments: [{name: a, data_type: int}], returns: {data_type: int}}]"
      models/x.sql: select id, {{ function('levy') }}(amount) as levy from {{ ref('stg') }}
    head: {functions/levy.yml: "functions: [{name: levy, arguments: [{name: a, data_type: int}, {name: b, data_type: int}], returns: {data_type: int}}]"}
    verdict: breaks
    impacts: [fails x]
    says: ["with 1 argument, and that takes 2"]
  a function's body:
    base: *levy
    head: {functions/levy.sql: a * 3}
    verdict: changes
    impacts: [changed x.levy]
  a tag on a model that cannot be rendered:
    base: {models/x.sql: "select {{ run_query('select 1') }} as n"}
    head: {models/x.yml: "models: [{name: x, config: {tags: [daily]}}]"}
    verdict: safe
  an unreadable YAML file that names a changed model:
    base: {models/a.yml: "models: [{name: stg, oops", models/b.yml: "models: [{name: other, oops"}
    head: {models/stg.sql: "select id, amount, kind, 1 as one from raw.orders"}
    verdict: unknown
    impacts: [added stg.one]
    says: [models/a.yml]
    never: [models/b.yml]
  an incremental model whose next run fails:
    base: {models/x.sql: "{{ config(materialized='incremental', on_schema_change='fail') }} select id from {{ ref('stg') }}"}
    head: {models/x.sql: "{{ config(materialized='incremental', on_schema_change='fail') }} select id, kind from {{ ref('stg') }}"}
    verdict: changes
    impacts: [added x.kind, fails x inferred]
  the first included file of a project does not make its other models new:
    config: "[[repositories]]\nname = 'acme/shop'\ninclude = ['models/finance/']"
    repository: acme/shop
    base: {models/old.sql: "select gone from {{ ref('stg') }}"}
    head: {models/finance/x.sql: "select id from {{ ref('stg') }}"}
    verdict: safe
    impacts: [added x]
  a name that is ambiguous only by the description of a source:
    base: &described
      models/sources.yml: "sources: [{name: raw, tables: [{name: a, columns: [{name: fee}]}, {name: b, columns: [{name: fee}]}]}]"
      models/all_a.sql: select * from {{ source('raw', 'a') }}
      models/fees.sql: select 1 as id, 2 as fee
      models/y.sql: select fee from {{ ref('all_a') }}
    head: {models/x.sql: "select fee from {{ ref('all_a') }} cross join {{ source('raw', 'b') }}"}
    verdict: unknown
    impacts: [added x, "fails x inferred :1"]
    says: [that their YAML lists]
  the base proves that the source has the column:
    base: *described
    head: {models/y.sql: "select fee from {{ ref('all_a') }} cross join {{ ref('fees') }}"}
    verdict: breaks
    impacts: ["fails y :1"]
  a change upstream of a pivot:
    base: &pivot
      models/x.sql: |
        {% set kinds = dbt_utils.get_column_values(ref('stg'), 'kind') %}
        select id, {{ dbt_utils.pivot('kind', kinds, then_value='amount') }} from {{ ref('stg') }} group by 1
      models/y.sql: select id, paid from {{ ref('x') }}
    head: {models/stg.sql: "select id, amount * 2 as amount, kind from raw.orders"}
    verdict: changes
    impacts: [changed stg.amount, changed x, changed y.paid]
  a new column upstream of a pivot:
    base: *pivot
    head: {models/stg.sql: "select id, amount, kind, 1 as one from raw.orders"}
    verdict: safe
    impacts: [added stg.one]
  a column that a pivot sums is removed:
    base: *pivot
    head: {models/stg.sql: "select id, kind from raw.orders"}
    verdict: breaks
    impacts: [removed stg.amount, "fails x :2", blocked y]
  fetched values that name columns:
    base:
      models/x.sql: |
        select 1 as n {% for name in dbt_utils.get_column_values(ref('stg'), 'kind') %}, {{ name }}{% endfor %}
        from {{ ref('stg') }}
    head: {models/stg.sql: "select id, amount, kind, 1 as one from raw.orders"}
    verdict: changes
    impacts: [added stg.one, changed x]
  an entry that another target looks up:
    base: &by_target {models/x.sql: "select {{ {'prod': 1, 'eu': 7}[target.name] }} as n"}
    head: {models/x.sql: "select {{ {'prod': 1, 'eu': 8}[target.name] }} as n"}
    verdict: unknown
  the entry that production looks up:
    base: *by_target
    head: {models/x.sql: "select {{ {'prod': 2, 'eu': 7}[target.name] }} as n"}
    verdict: changes
    impacts: [changed x.n]
  an entry that a constant passes over:
    base: {models/x.sql: "{% set k = 'a' %} select {{ {'a': 1, 'b': 7}.get(k) }} as n"}
    head: {models/x.sql: "{% set k = 'a' %} select {{ {'a': 1, 'b': 8}.get(k) }} as n"}
    verdict: safe
  another variable with the same default:
    base: {models/x.sql: "select {{ var('low', 0) }} as n"}
    head: {models/x.sql: "select {{ var('high', 0) }} as n"}
    verdict: unknown
    says: [its use of `low`]
  a literal becomes a variable, and a schema one of the environment:
    base: {models/x.sql: "select 0 as n from {{ source('raw', 't') }}", models/s.yml: "sources: [{name: raw, tables: [{name: t}]}]"}
    head:
      models/x.sql: select {{ var('low', 0) }} as n from {{ source('raw', 't') }}
      models/s.yml: |
        sources: [{name: raw, schema: "{{ env_var('RAW', 'raw') }}", tables: [{name: t}]}]
    verdict: safe
  the schema of a source under another target:
    base:
      models/s.yml: |
        sources: [{name: raw, schema: "{{ 'raw' if target.name == 'prod' else 'eu' }}", tables: [{name: t}]}]
    head:
      models/s.yml: |
        sources: [{name: raw, schema: "{{ 'raw' if target.name == 'prod' else 'us' }}", tables: [{name: t}]}]
    verdict: unknown
  a variable hands a model to a package that we lack:
    base:
      packages.yml: "packages: [{package: acme/desk, version: 1.0.0}]"
      dbt_project.yml: |
        {name: shop, profile: shop, vars: {desk: {orders: "{{ ref('stg') }}"}}}
    head: {models/stg.sql: "select id, kind from raw.orders"}
    verdict: unknown
    impacts: [removed stg.amount, fails desk_stg inferred]
  a macro that nothing defines:
    head: {models/x.sql: "select {{ dollars('amount') }} as n from {{ ref('stg') }}"}
    verdict: breaks
    impacts: [fails x]
  a macro that the adapter may define:
    head: {models/x.sql: "select {{ get_dollars('amount') }} as n from {{ ref('stg') }}"}
    verdict: unknown
    impacts: [added x]
  a filter that dbt lacks:
    head: {models/x.sql: "select {{ 1 | dollars }} as n"}
    verdict: breaks
    impacts: ["fails x :1"]
  a macro loses a parameter that a model passes:
    base: {macros/k.sql: "{% macro k(a, b) %}{{ a }}{% endmacro %}", models/x.sql: "select {{ k(1, 2) }} as n"}
    head: {macros/k.sql: "{% macro k(a) %}{{ a }}{% endmacro %}"}
    verdict: breaks
    impacts: ["fails x :1"]
    says: [the macro `k` takes not more than]
  an edit to a pivot:
    base: *pivot
    head:
      models/x.sql: |
        {% set kinds = dbt_utils.get_column_values(ref('stg'), 'kind') %}
        select id, {{ dbt_utils.pivot('kind', kinds[:5] if kinds | length > 5 else kinds, then_value='amount') }}
        from {{ ref('stg') }} group by 1
    verdict: changes
    impacts: [changed x, changed x.id, changed y.id, changed y.paid]
  a schema that a block builds from another variable:
    base:
      models/x.sql: |
        {% set place %}{% if var('a', none) %}{{ var('a') }}_{% endif %}mart{% endset %}
        {{ config({'schema': place}) }} select 1 as n
    head:
      models/x.sql: |
        {% set place %}{% if var('a', none) %}{{ var('b') }}_{% endif %}mart{% endset %}
        {{ config({'schema': place}) }} select 1 as n
    verdict: changes
    impacts: [changed x.n]
