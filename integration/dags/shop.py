"""Two SQL files that build on each other, as a team would run them on Postgres."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("shop", schedule=None):
    orders, revenue = (
        SQLExecuteQueryOperator(task_id=name, conn_id="warehouse", sql=f"sql/{name}.sql")
        for name in ("orders", "revenue")
    )
    orders >> revenue
