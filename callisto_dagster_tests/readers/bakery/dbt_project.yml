name: bakery
profile: bakery
vars:
  methods: [card, cash]
  since: "{{ '2020-01-01' if target.name == 'prod' else '2024-01-01' }}"
  pantry:
    tax_percent: 7
dispatch:
  - macro_namespace: pantry
    search_order: [bakery, pantry]
models:
  bakery:
    +materialized: table
    staging:
      +materialized: view
      +schema: staging
    marts:
      +schema: "{{ env_var('BAKERY_MARTS', 'marts') }}"
      retired:
        +enabled: false
  pantry:
    +schema: vendor
seeds:
  +schema: raw
