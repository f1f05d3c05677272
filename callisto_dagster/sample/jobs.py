"""The sample's datasets and jobs: what each reads and writes, how often, and at what usual cost."""

from dataclasses import dataclass, field
from typing import Literal

from callisto_dagster.model.names import Dataset
from callisto_dagster.sample.history import ORDERS

ACCOUNT = "snowflake://acme-prod"
DATABASE = "ANALYTICS"
LAKE = "s3://acme-lake"

MB, GB = 10**6, 10**9


def table(name: str) -> Dataset:
    return Dataset(ACCOUNT, f"{DATABASE}.{name.upper()}")


DASHBOARD = Dataset("tableau://acme", "finance_weekly")
CHURN_MODEL = Dataset("mlflow://acme", "churn_model")
TRAINING_SET = Dataset(LAKE, "training/churn")
SUPPORT_VIEW = table("mart.support_context")


def _columns(text: str) -> dict[str, str]:
    return dict(column.split() for column in text.split(","))


# As each platform lists them today, with its own type names.
COLUMNS = {
    table("raw.orders"): _columns(
        "ORDER_ID NUMBER, CUSTOMER_ID NUMBER, AMOUNT FLOAT, CURRENCY TEXT, STATUS TEXT, CHANNEL TEXT,"
        "COUPON TEXT, ORDERED_AT TIMESTAMP_NTZ, UPDATED_AT TIMESTAMP_NTZ"
    ),
    table("raw.customers"): _columns(
        "CUSTOMER_ID NUMBER, EMAIL TEXT, COUNTRY TEXT, SIGNED_UP_AT TIMESTAMP_NTZ"
    ),
    table("raw.fx_rates"): _columns("CURRENCY TEXT, USD_RATE FLOAT"),
    table("staging.stg_orders"): _columns(
        "ORDER_ID NUMBER, CUSTOMER_ID NUMBER, ORDER_DATE DATE, AMOUNT FLOAT, CURRENCY TEXT, STATUS TEXT,"
        "CHANNEL TEXT, COUPON TEXT"
    ),
    table("staging.stg_customers"): _columns(
        "CUSTOMER_ID NUMBER, EMAIL_HASH TEXT, COUNTRY TEXT, SIGNUP_DATE DATE"
    ),
    table("mart.revenue_daily"): _columns("ORDER_DATE DATE, ORDERS NUMBER, REVENUE FLOAT"),
    table("mart.revenue_monthly"): _columns("ORDER_MONTH DATE, REVENUE FLOAT"),
    table("mart.orders_by_country"): _columns("COUNTRY TEXT, ORDER_DATE DATE, ORDERS NUMBER"),
    table("mart.order_status_history"): _columns(
        "ORDER_ID NUMBER, STATUS TEXT, VALID_FROM TIMESTAMP_NTZ, VALID_TO TIMESTAMP_NTZ"
    ),
    table("ml.customer_features"): _columns(
        "EMAIL_HASH TEXT, TENURE_DAYS NUMBER, ORDERS NUMBER, SPEND FLOAT"
    ),
    table("mart.channel_sales"): _columns("CHANNEL TEXT, CURRENCY TEXT, AMOUNT FLOAT"),
    SUPPORT_VIEW: _columns("CUSTOMER_ID NUMBER, EMAIL TEXT, COUNTRY TEXT"),
    DASHBOARD: _columns("week date, orders integer, net_revenue real"),
    TRAINING_SET: _columns("tenure_days long, orders long, spend double, basket double"),
    CHURN_MODEL: _columns("tenure_days long, orders long, spend double"),
}


@dataclass(frozen=True)
class SampleCost:
    seconds: float
    rows: int = 0
    bytes_written: int = 0
    bytes_scanned: int = 0
    # Records read from each of the job's inputs, in their order.
    records: tuple[int, ...] = ()

    def times(self, factor: float) -> "SampleCost":
        rows, written, scanned, *records = (
            round(n * factor) for n in (self.rows, self.bytes_written, self.bytes_scanned, *self.records)
        )
        return SampleCost(self.seconds * factor, rows, written, scanned, tuple(records))


@dataclass(frozen=True)
class SampleJob:
    name: str
    # `sql` is Acme's own runner of SQL files, which reports through the OpenLineage Python client.
    runner: Literal["sql", "airflow", "spark", "tableau"]
    owner: str
    writes: Dataset
    reads: list[Dataset] = field(default_factory=list)
    file: str | None = None
    cost: SampleCost = SampleCost(20)
    every_hours: int = 24
    # Its latest run started this long before the sample ends.
    minutes_ago: int = 0


def _task(
    dag: str, target: str, reads: str, minutes_ago: int, cost: SampleCost, owner: str = "analytics"
) -> SampleJob:
    name, sources = target.partition(".")[2], [table(source) for source in reads.split()]
    return SampleJob(
        f"{dag}.{name}", "airflow", owner, table(target), sources, f"sql/{name}.sql", cost, 24, minutes_ago
    )


def _to_lake(topic: str, cost: SampleCost, every_hours: int) -> SampleJob:
    files, source = Dataset(LAKE, f"topics/{topic}"), Dataset("kafka://events", f"shop.{topic}")
    return SampleJob(f"{topic}_to_lake", "spark", "platform", files, [source], None, cost, every_hours, 210)


ORDERS_INGEST = SampleJob(
    "orders_ingest",
    "sql",
    "analytics",
    writes=table("staging.stg_orders"),
    reads=[table("raw.orders")],
    file=ORDERS,
    cost=SampleCost(38, 18_420, 2_100_000, 1_200 * MB, (92_100,)),
    every_hours=6,
    minutes_ago=180,
)
# The pull request's version reads four weeks of orders, where production reads one.
ORDERS_INGEST_PROPOSED = SampleCost(51, 18_420, 2_100_000, 4_800 * MB, (368_400,))

FX_RATES = SampleJob("reference.load_fx_rates", "airflow", "finance", table("raw.fx_rates"), minutes_ago=200)
FX_RATES_ERROR = "HTTPError: 401 Unauthorized: the rates service's API key has expired"

FEATURES = _task(
    "features",
    "ml.customer_features",
    "raw.orders staging.stg_customers",
    140,
    SampleCost(64, 41_300, 3_400_000, 6 * GB, (1_180_000, 52_000)),
    "data-science",
)
# The cost of FEATURES after a commit removes its date filter: the planted regression.
FEATURES_LIFETIME = SampleCost(171, 41_900, 3_450_000, 19 * GB, (3_740_000, 52_000))

JOBS = (
    _to_lake("orders", SampleCost(95, 3_290, 410_000), 6),
    _to_lake("customers", SampleCost(41, 140, 12_000), 24),
    FX_RATES,
    ORDERS_INGEST,
    _task(
        "marts",
        "staging.stg_customers",
        "raw.customers",
        170,
        SampleCost(6, 52_000, 4 * MB, 9 * MB, (52_000,)),
    ),
    _task(
        "marts",
        "mart.revenue_daily",
        "raw.fx_rates staging.stg_orders",
        168,
        SampleCost(4, 1, 1_500, 2 * MB, (31, 2_630)),
    ),
    _task(
        "marts", "mart.revenue_monthly", "mart.revenue_daily", 166, SampleCost(2, 10, 2_000, 16_000, (284,))
    ),
    _task(
        "marts",
        "mart.orders_by_country",
        "staging.stg_customers staging.stg_orders",
        164,
        SampleCost(5, 168, 6_000, 5 * MB, (52_000, 18_420)),
    ),
    _task(
        "marts",
        "mart.order_status_history",
        "raw.orders",
        162,
        SampleCost(212, 3_740_000, 96 * MB, 14 * GB, (3_740_000,)),
    ),
    FEATURES,
    # Spark reports no file. The code in spark/ is tied to this job because both write the same files.
    SampleJob(
        "churn_training_set",
        "spark",
        "data-science",
        TRAINING_SET,
        [FEATURES.writes],
        cost=SampleCost(75, 38_600, 900_000),
        minutes_ago=135,
    ),
    SampleJob(
        "train_churn_model",
        "spark",
        "data-science",
        CHURN_MODEL,
        [TRAINING_SET],
        None,
        SampleCost(840),
        24,
        130,
    ),
    SampleJob(
        "refresh_finance_weekly",
        "tableau",
        "finance",
        DASHBOARD,
        [table("mart.revenue_daily")],
        minutes_ago=100,
    ),
)
