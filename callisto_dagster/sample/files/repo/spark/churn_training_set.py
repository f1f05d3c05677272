"""Copies the features of established customers to the lake, where the churn model trains on them."""

import os

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

MIN_TENURE_DAYS = 30


def read_table(spark: SparkSession, name: str) -> DataFrame:
    return (
        spark.read.format("snowflake")
        .options(sfURL="acme-prod.snowflakecomputing.com", sfDatabase="ANALYTICS")
        .options(sfUser=os.environ["SNOWFLAKE_USER"], sfPassword=os.environ["SNOWFLAKE_PASSWORD"])
        .option("dbtable", name)
        .load()
    )


def training_set(features: DataFrame) -> DataFrame:
    return (
        features.where(F.col("tenure_days") >= MIN_TENURE_DAYS)
        .withColumn("basket", F.round(F.col("spend") / F.col("orders"), 2))
        .select("tenure_days", "orders", "spend", "basket")
    )


if __name__ == "__main__":
    spark = SparkSession.builder.appName("churn_training_set").getOrCreate()
    features = read_table(spark, "ml.customer_features")
    training_set(features).write.mode("overwrite").parquet("s3://acme-lake/training/churn")
