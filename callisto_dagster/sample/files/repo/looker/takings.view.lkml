view: takings {
  sql_table_name: analytics.mart.revenue_daily ;;

  dimension_group: order {
    type: time
    timeframes: [week]
    sql: ${TABLE}.order_date ;;
  }
  measure: dollars {
    type: sum
    sql: ${TABLE}.revenue ;;
  }
  measure: paid {
    type: sum
    sql: ${TABLE}.orders ;;
  }
}
