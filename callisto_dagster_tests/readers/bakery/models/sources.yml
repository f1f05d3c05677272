sources:
  - name: till
    schema: "{{ var('raw_schema', 'raw') }}"
    tables:
      - {name: receipts, identifier: sales}
