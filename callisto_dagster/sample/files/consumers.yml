# A sample: the readers that no system can name by itself.
consumers:
  - name: support_agent
    kind: agent
    owner: support
    users: [SUPPORT_AGENT]
  - name: regional_targets
    kind: spreadsheet
    owner: sales
    reads: [mart.orders_by_country.country, mart.orders_by_country.orders]
