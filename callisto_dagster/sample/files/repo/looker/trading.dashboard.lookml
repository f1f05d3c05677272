- dashboard: trading
  title: Trading
  elements:
  - name: dollars_by_week
    model: shop
    explore: takings
    type: looker_line
    fields: [takings.order_week, takings.dollars]
  - name: paid_by_week
    model: shop
    explore: takings
    type: looker_column
    fields: [takings.order_week, takings.paid]
