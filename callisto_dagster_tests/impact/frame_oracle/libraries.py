"""How pandas, polars and PySpark spell each generated step. The libraries' own runs check the spellings."""

from callisto_dagster_tests.impact.frame_oracle.source import Library


def _suffixed(left_suffix, right_suffix):
    def joined(left, right):
        ours = [name + left_suffix * (name in right) for name in left]
        return ours + [name + right_suffix * (name in left) for name in right]

    return joined


PANDAS = Library(
    name="pandas",
    header="import numpy as np\nimport pandas as pd\nfrom sqlalchemy import create_engine\n\n"
    'engine = create_engine("sqlite://")',
    pipe="pipe",
    reads=['pd.read_sql_table("{0}", engine)', 'pd.read_sql("select * from {0}", engine)'],
    writes=[
        '{df}.to_sql("{0}", engine, if_exists="replace", index=False)',
        '{df}.reset_index(drop=True).to_sql(name="{0}", con=engine, index=False, if_exists="replace")',
    ],
    columns=['{df}["{0}"]', "{df}.{0}", '{df}.loc[:, "{0}"]'],
    terms={
        "plus": ["{0} + {n}", "{0}.add({n})", "{n} + {0}"],
        "mix": ["{0} * {n} - {1}", "{0}.mul({n}).sub({1})"],
        "fill": ["{0}.fillna({n})", "{0}.fillna(value={n})"],
        "choose": ["np.where({0} > {n}, {1}, 0)", "{1}.where({0} > {n}, 0)"],
        "abs": ["{0}.abs()", "abs({0})", "np.abs({0})"],
        "upper": ["{0}.str.upper()"],
        "length": ["{0}.str.len()"],
        "year": ["{0}.dt.year"],
        "group_sum": [
            '{df}.groupby("{c[1]}")["{c[0]}"].transform("sum")',
            '{0}.groupby({1}).transform("sum")',
        ],
        "less_max": ["{0} - {0}.max()"],
        "rank": ['{0}.rank(method="min")'],
        "function": ["{0}.apply(lambda x: x * x + {n})", "{0}.map(lambda value: value * value + {n})"],
        "sum": ['{name}=("{c[0]}", "sum")', '{name}=pd.NamedAgg(column="{c[0]}", aggfunc="sum")'],
        "max": ['{name}=("{c[0]}", "max")'],
        "mean": ['{name}=("{c[0]}", "mean")'],
        "count": ['{name}=("{c[0]}", "count")'],
        "count_distinct": ['{name}=("{c[0]}", "nunique")', '{name}=("{c[0]}", pd.Series.nunique)'],
        "above": ["({0} > {n})", "{0}.gt({n})", "({n} < {0})"],
        "between": ["{0}.between(0, {n})", "(({0} >= 0) & ({0} <= {n}))"],
        "among": ["{0}.isin([0, {n}])", "(({0} == 0) | ({0} == {n}))"],
        "filled": ["{0}.notna()", "(~{0}.isnull())", "pd.notnull({0})"],
        "not_b": ['({0} != "b")', '(~({0} == "b"))'],
        "either": ["(({0} > {n}) | ({1} < 2))", "(({1} < 2) | ({0} > {n}))"],
    },
    steps={
        "assign": [
            '{df}["{name}"] = {t[0]}',
            ".assign({name}={t[0]})",
            ".assign({name}=lambda d: {in_lambda[0]})",
        ],
        "filter": [
            "[{t[0]} & {t[1]}]",
            ".loc[lambda d: {in_lambda[1]} & {in_lambda[0]}].copy()",
            "{df} = {df}[{t[0]}]\n{df} = {df}.loc[{t[1]}, :]",
        ],
        "overwrite": [
            '{df}["{c[0]}"] = {df}["{c[0]}"].mask({t[0]}, {n})',
            '{df}["{c[0]}"] = np.where({t[0]}, {n}, {df}["{c[0]}"])',
            '{df}["{c[0]}"]\n{df}.loc[{t[0]}, "{c[0]}"] = {n}',
        ],
        "select": ["[{c}]", ".loc[:, {c}]"],
        "drop": [".drop(columns={c})", ".drop({c}, axis=1)", "{df}.drop(columns={c}, inplace=True)"],
        "rename": [
            '.rename(columns={{"{c[0]}": "{c[1]}"}})',
            '{df}.rename({{"{c[0]}": "{c[1]}"}}, axis="columns", inplace=True)',
        ],
        "join": ['.merge({other}, on="{c[0]}", how="{how}")', '{df} = pd.merge({df}, {other}, "{how}", {c})'],
        "join full": ['.merge({other}, on={c}, how="outer")'],
        "join semi": ['[{df}["{c[0]}"].isin({other}["{c[0]}"])]'],
        "join anti": ['[~{df}["{c[0]}"].isin({other}["{c[0]}"])]'],
        "group": [
            ".groupby({c}, as_index=False).agg({t[0]}, {t[1]})",
            ".groupby(by={c}).agg({t[0]}, {t[1]}).reset_index()",
        ],
        "union": ["{df} = pd.concat([{df}, {other}], ignore_index=True)"],
        "distinct": [".drop_duplicates()", "{df}.drop_duplicates(inplace=True)", "[~{df}.duplicated()]"],
        "latest": [
            '.sort_values({c}).drop_duplicates("{c[0]}")[{c}]',
            '.sort_values(by={c}, ascending=True).drop_duplicates(subset=["{c[0]}"], keep="first")[{c}]',
        ],
        "top": [".sort_values({c}).head({n})[{c}]", ".sort_values({c}).iloc[:{n}][{c}]"],
        "fill": ['.fillna({{"{c[0]}": {n}}})', '{df}.fillna(value={{"{c[0]}": {n}}}, inplace=True)'],
        "drop_nulls": [".dropna(subset={c})", '[{df}["{c[0]}"].notna()]'],
        "drop_nulls all": [".dropna()", '.dropna(how="any")'],
        "unpivot": [
            '.melt(id_vars="{c[0]}", value_vars={rest}, var_name="code", value_name="total")',
            '{df} = pd.melt({df}, ["{c[0]}"], {rest}, "code", "total")',
        ],
    },
    joined=_suffixed("_x", "_y"),
)

POLARS = Library(
    name="polars",
    header='import polars as pl\n\nURI = "sqlite://"',
    pipe="pipe",
    reads=[
        'pl.read_database_uri("select * from {0}", URI)',
        'pl.read_database_uri(query="SELECT * FROM {0}", uri=URI)',
    ],
    writes=[
        '{df}.write_database("{0}", URI, if_table_exists="replace")',
        '{df}.lazy().collect().write_database(table_name="{0}", connection=URI, if_table_exists="replace")',
    ],
    columns=['pl.col("{0}")', "pl.col.{0}"],
    terms={
        "plus": ["({0} + {n})", "{0}.add({n})", "({0} + pl.lit({n}))"],
        "mix": ["({0} * {n} - {1})", "{0}.mul({n}).sub({1})"],
        "fill": ["{0}.fill_null({n})", "pl.coalesce({0}, {n})"],
        "choose": [
            "pl.when({0} > {n}).then({1}).otherwise(0)",
            'pl.when({0} > {n}).then("{c[1]}").otherwise(0)',
        ],
        "abs": ["{0}.abs()", "abs({0})"],
        "upper": ["{0}.str.to_uppercase()"],
        "length": ["{0}.str.len_chars().cast(pl.Int64)"],
        "year": ["{0}.dt.year().cast(pl.Int64)"],
        "group_sum": ['{0}.sum().over("{c[1]}")', 'pl.sum("{c[0]}").over({1})'],
        "less_max": ["({0} - {0}.max())", '({0} - pl.max("{c[0]}"))'],
        "rank": ['{0}.rank("min").cast(pl.Int64)'],
        "function": [
            "{0}.map_elements(lambda x: x * x + {n}, return_dtype=pl.Int64)",
            "{0}.map_elements(lambda value: value * value + {n}, return_dtype=pl.Int64)",
        ],
        "sum": ['{0}.sum().alias("{name}")', 'pl.sum("{c[0]}").alias("{name}")'],
        "max": ['{0}.max().alias("{name}")', 'pl.max("{c[0]}").alias("{name}")'],
        "mean": ['{0}.mean().cast(pl.Int64).alias("{name}")'],
        "count": ['{0}.count().cast(pl.Int64).alias("{name}")'],
        "count_distinct": ['{0}.n_unique().cast(pl.Int64).alias("{name}")'],
        "above": ["({0} > {n})", "{0}.gt({n})", "({n} < {0})"],
        "between": ["{0}.is_between(0, {n})", "(({0} >= 0) & ({0} <= {n}))"],
        "among": ["{0}.is_in([0, {n}])", "(({0} == 0) | ({0} == {n}))"],
        "filled": ["{0}.is_not_null()", "(~{0}.is_null())", "{0}.is_null().not_()"],
        "not_b": ['({0} != "b")', '{0}.ne("b")'],
        "either": ["(({0} > {n}) | ({1} < 2))", "pl.any_horizontal({1} < 2, {0} > {n})"],
    },
    steps={
        "assign": [
            ".with_columns({name}={t[0]})",
            '.with_columns({t[0]}.alias("{name}"))',
            '.lazy().with_columns([{t[0]}.alias("{name}")]).collect()',
        ],
        "filter": [".filter({t[0]} & {t[1]})", ".filter({t[1]}, {t[0]})", ".filter({t[0]}).filter({t[1]})"],
        "overwrite": [
            '.with_columns(pl.when({t[0]}).then({n}).otherwise("{c[0]}").alias("{c[0]}"))',
            '.with_columns({c[0]}=pl.when({t[0]}).then(pl.lit({n})).otherwise(pl.col("{c[0]}")))',
        ],
        "select": [".select({listed})", ".select({c})", ".select(pl.col({listed}))", "[{c}]"],
        "drop": [".drop({listed})", ".drop({c})"],
        "rename": ['.rename({{"{c[0]}": "{c[1]}"}})'],
        "join": [
            '.join({other}, on="{c[0]}", how="{how}")',
            '.join({other}, left_on={c}, right_on={c}, how="{how}")',
        ],
        "group": [".group_by({listed}).agg({t[0]}, {t[1]})", ".group_by({c}).agg([{t[0]}, {t[1]}])"],
        "union strict": ["{df} = pl.concat([{df}, {other}])", ".vstack({other})"],
        "union loose": ['{df} = pl.concat([{df}, {other}], how="diagonal")'],
        "distinct": [".unique()", '.unique(keep="any")'],
        "latest": [
            '.sort({c}).unique("{c[0]}", keep="first").select({c})',
            '.sort({listed}).unique(subset=["{c[0]}"], keep="first").select({listed})',
        ],
        "top": [".sort({c}).head({n}).select({c})", ".sort(by={c}, descending=False).limit({n}).select({c})"],
        "fill": ['.with_columns(pl.col("{c[0]}").fill_null({n}))'],
        "drop_nulls": [".drop_nulls({c})", '.filter(pl.col("{c[0]}").is_not_null())'],
        "drop_nulls all": [".drop_nulls()"],
        "unpivot": ['.unpivot({rest}, index="{c[0]}", variable_name="code", value_name="total")'],
    },
    joined=_suffixed("", "_right"),
)

PYSPARK = Library(
    name="pyspark",
    header="from pyspark.sql import SparkSession, Window, functions as F\n\n"
    "spark = SparkSession.builder.getOrCreate()",
    pipe="transform",
    reads=['spark.table("{0}")', 'spark.read.table("{0}")', 'spark.sql("select * from {0}")'],
    writes=[
        '{df}.write.mode("overwrite").saveAsTable("{0}")',
        '{df}.coalesce(1).write.saveAsTable("{0}", mode="overwrite")',
    ],
    columns=['F.col("{0}")', '{df}["{0}"]', "{df}.{0}"],
    terms={
        "plus": ["({0} + {n})", "({0} + F.lit({n}))", 'F.expr("{c[0]} + {n}")'],
        "mix": ["({0} * {n} - {1})", 'F.expr("{c[0]} * {n} - {c[1]}")'],
        "fill": ["F.coalesce({0}, F.lit({n}))", 'F.expr("coalesce({c[0]}, {n})")'],
        "choose": [
            "F.when({0} > {n}, {1}).otherwise(0)",
            'F.expr("case when {c[0]} > {n} then {c[1]} else 0 end")',
        ],
        "abs": ["F.abs({0})", 'F.abs("{c[0]}")'],
        "upper": ["F.upper({0})", 'F.upper("{c[0]}")'],
        "length": ["F.length({0})"],
        "year": ["F.year({0})", 'F.expr("year({c[0]})")'],
        "group_sum": [
            'F.sum({0}).over(Window.partitionBy("{c[1]}"))',
            'F.expr("sum({c[0]}) over (partition by {c[1]})")',
        ],
        "less_max": ["({0} - F.max({0}).over(Window.partitionBy()))"],
        "rank": ["F.rank().over(Window.orderBy({0}))", "F.rank().over(Window.orderBy({0}.asc()))"],
        "function": ["F.greatest({0}, F.lit({n}))"],
        "sum": ['F.sum({0}).alias("{name}")', 'F.expr("sum({c[0]}) as {name}")'],
        "max": ['F.max({0}).alias("{name}")', 'F.max("{c[0]}").alias("{name}")'],
        "mean": ['F.avg({0}).alias("{name}")', 'F.mean("{c[0]}").alias("{name}")'],
        "count": ['F.count({0}).alias("{name}")'],
        "count_distinct": ['F.countDistinct({0}).alias("{name}")', 'F.count_distinct({0}).alias("{name}")'],
        "above": ["({0} > {n})", "({n} < {0})", 'F.expr("{c[0]} > {n}")'],
        "between": ["{0}.between(0, {n})", "(({0} >= 0) & ({0} <= {n}))"],
        "among": ["{0}.isin([0, {n}])", "{0}.isin(0, {n})", "(({0} == 0) | ({0} == {n}))"],
        "filled": ["{0}.isNotNull()", "(~{0}.isNull())", "(~F.isnull({0}))"],
        "not_b": ['({0} != "b")', '(~({0} == "b"))'],
        "either": ["(({0} > {n}) | ({1} < 2))", "(({1} < 2) | ({0} > {n}))"],
    },
    steps={
        "assign": ['.withColumn("{name}", {t[0]})', '.withColumns({{"{name}": {t[0]}}})'],
        "filter": [".filter({t[0]} & {t[1]})", ".where({t[1]} & {t[0]})", ".filter({t[0]}).where({t[1]})"],
        "overwrite": ['.withColumn("{c[0]}", F.when({t[0]}, {n}).otherwise(F.col("{c[0]}")))'],
        "select": [".select({listed})", ".select({c})", ".select(*[F.col(name) for name in {c}])"],
        "drop": [".drop({listed})", ".drop(*{c})"],
        "rename": ['.withColumnRenamed("{c[0]}", "{c[1]}")', '.withColumnsRenamed({{"{c[0]}": "{c[1]}"}})'],
        "join": ['.join({other}, on="{c[0]}", how="{how}")', '.join({other}, {c}, "{how}")'],
        "group": [".groupBy({listed}).agg({t[0]}, {t[1]})", ".groupby({c}).agg(*[{t[0]}, {t[1]}])"],
        "union strict": [".unionByName({other})"],
        "union loose": [".unionByName({other}, allowMissingColumns=True)"],
        "distinct": [".distinct()", ".dropDuplicates()"],
        "latest": [
            '.withColumn("n", F.row_number().over(Window.partitionBy("{c[0]}").orderBy({listed})))'
            '.filter("n = 1").select({c})',
            '.withColumn("place", F.row_number().over(Window.partitionBy("{c[0]}").orderBy({c})))'
            '.where(F.col("place") == 1).select({listed})',
        ],
        "top": [".select({c}).orderBy({c}).limit({n})", ".select({listed}).sort({listed}).limit({n})"],
        "fill": ['.fillna({{"{c[0]}": {n}}})', ".na.fill({n}, subset={c})"],
        "drop_nulls": [".dropna(subset={c})", ".na.drop(subset={c})"],
        "drop_nulls all": [".dropna()", '.na.drop("any")'],
        "unpivot": [
            '.unpivot("{c[0]}", {rest}, "code", "total")',
            '.melt(["{c[0]}"], {rest}, "code", "total")',
        ],
    },
    joined=_suffixed("", ""),
)

LIBRARIES = {library.name: library for library in (PANDAS, POLARS, PYSPARK)}
