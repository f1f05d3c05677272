models:
  - name: cities
    versions: [{v: 1}, {v: 2}]
  - name: methods
    config: {alias: payment_methods}
    columns:
      - name: shop_id
        data_tests:
          - relationships:
              arguments: {to: "ref('shops')", field: shop_id}
