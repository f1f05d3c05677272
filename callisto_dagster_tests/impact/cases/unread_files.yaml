base:
  sql/orders.sql: create or replace table shop.mart.orders as select id, amount, note from shop.raw.orders
cases:
  every changed file is accounted for:
    base: {app/main.go: "package main\n", README.md: Hello}
    head: {app/main.go: "package app\n", README.md: Hi, sql/orders.sql: "create or replace table shop.mart.orders as\nselect id, amount, note from shop.raw.orders"}
    verdict: safe
    says:
      - '{"file":"README.md","status":"ignored","reason":"it is prose"}'
      - '{"file":"app/main.go","status":"ignored","reason":"it shows no sign of data work"}'
      - '{"file":"sql/orders.sql","status":"read","reason":null}'
  an excluded file is ignored by that rule:
    config: "[[repositories]]\nname = 'acme/shop'\nexclude = ['old/']"
    repository: acme/shop
    head: {old/job.py: "import pyspark\nrun()"}
    verdict: safe
    says: ["`exclude` names it", no pipeline code]
  a DataFrame job:
    base: {job.py: &job "import pandas as pd\nframe = pd.read_csv('a')\nframe.assign(email=1).to_sql('t', engine)\n"}
    head: {job.py: "import pandas as pd\nframe = pd.read_csv('a')\nframe.assign(email=2).to_sql('t', engine)\n"}
    verdict: changes
    impacts: [changed t.email]
    says: ['"status":"read"']
  comments and logging in a DataFrame job:
    base: {job.py: *job}
    head: {job.py: "'''Loads.'''\nimport pandas as pd\nframe = pd.read_csv(\n  'a')  # all\nprint(len(frame))\nframe.assign(email=1).to_sql('t', engine)\n"}
    verdict: safe
  two statements of a job that swap places:
    base: {job.py: "import polars\nload()\nclean()\n"}
    head: {job.py: "import polars\nclean()\nload()\n"}
    verdict: unknown
  a constant that a job imports through another module:
    base: &imports
      etl/job.py: "import pyspark\nfrom .rules import keep\nkeep(spark)\n"
      etl/rules.py: "from common import limits\ndef keep(frame): return frame.limit(limits.MOST)\n"
      common/limits.py: "MOST = 5\nPAGE_SIZE = 20\n"
    head: {common/limits.py: "MOST = 6\nPAGE_SIZE = 20\n"}
    verdict: unknown
    says: [imported by `etl/job.py`]
  a constant beside it that no job uses:
    base: *imports
    head: {common/limits.py: "MOST = 5\nPAGE_SIZE = 50\n"}
    verdict: safe
    says: [no pipeline code]
  a settings file that a job opens:
    base: {job.py: "import pyspark\nrules = load('conf/rules.yml')", conf/rules.yml: "floor: 1", web/rules.yml: "floor: 1"}
    head: {conf/rules.yml: "floor: 2", web/rules.yml: "floor: 2"}
    verdict: unknown
    says: ['"file":"web/rules.yml","status":"ignored"', "the change to `floor`"]
  SQL in a YAML DAG:
    base: {dag.yml: &dag "owner: ann\nsql: insert into crm.totals select amount from shop.mart.orders where amount > 1"}
    head: {dag.yml: "owner: ann\nsql: insert into crm.totals select amount from shop.mart.orders where amount > 2"}
    verdict: changes
    impacts: [changed totals, changed totals.amount]
  the owner of a YAML DAG:
    base: {dag.yml: *dag}
    head: {dag.yml: "owner: bob\nsql: insert into crm.totals select amount from shop.mart.orders where amount > 1"}
    verdict: safe
  a column called email is no description:
    base: {sync.yml: "table: mart.orders\ncolumns: {email: hash}"}
    head: {sync.yml: "table: mart.orders\ncolumns: {email: plain}"}
    verdict: unknown
  a notebook's code:
    base: {a.ipynb: &notebook '{"cells": [{"cell_type": "code", "source": ["%sql\n", "select a, b from t"], "outputs": []}]}'}
    head: {a.ipynb: '{"cells": [{"cell_type": "code", "source": ["%sql\n", "select a, c from t"], "outputs": []}]}'}
    verdict: unknown
  a notebook's outputs:
    base: {a.ipynb: *notebook}
    head: {a.ipynb: '{"cells": [{"cell_type": "code", "source": ["%sql\n", "select a, b from t"], "outputs": [1]}]}'}
    verdict: safe
  a Spark job in Scala:
    base: {Job.scala: "import org.apache.spark.sql._\nval floor = 1"}
    head: {Job.scala: "import org.apache.spark.sql._\nval floor = 2"}
    verdict: unknown
  a warehouse's objects in Terraform, and not its network:
    base: {wh/main.tf: 'resource "snowflake_table" "t" { name = var.name }', wh/vars.tf: 'default = "a"', net/main.tf: 'cidr = "a"'}
    head: {wh/vars.tf: 'default = "b"', net/main.tf: 'cidr = "b"'}
    verdict: unknown
    says: ['"file":"net/main.tf","status":"ignored"', '"file":"wh/vars.tf","status":"unread"']
  a query inside an application:
    base: {store.go: &store "func a() {\n  run(`SELECT id\n\n  FROM users WHERE age > 1`)\n}\n\nfunc b() { paint(1) }\n"}
    head: {store.go: "func a() {\n  run(`SELECT id\n\n  FROM users WHERE age > 2`)\n}\n\nfunc b() { paint(1) }\n"}
    verdict: unknown
  the rest of that file:
    base: {store.go: *store}
    head: {store.go: "func a() {\n  run(`SELECT id\n\n  FROM users WHERE age > 1`)\n}\n\nfunc b() { paint(2) }\n"}
    verdict: safe
  words that only look like SQL:
    head: {locale/en.json: '{"hint": "Select a file from the list", "more": "select one from below, or update the set"}', web/a.ts: "import { select } from 'd3'"}
    verdict: safe
  a method of an ORM model:
    base: {app/models.py: &orm "import sqlalchemy as sa\nclass User(Base):\n    name = sa.Column(sa.Text)\n    def greet(self): return 'hi'\n"}
    head: {app/models.py: "import sqlalchemy as sa\nclass User(Base):\n    name = sa.Column(sa.Text)\n    def greet(self): return 'hello'\n"}
    verdict: safe
  a column of an ORM model:
    base: {app/models.py: *orm}
    head: {app/models.py: "import sqlalchemy as sa\nclass User(Base):\n    title = sa.Column(sa.Text)\n    def greet(self): return 'hi'\n"}
    verdict: unknown
  a Rails migration that removes:
    head: {db/migrate/2026_a.rb: "def change\n  remove_column :users, :fax\nend"}
    verdict: unknown
  a Rails migration that adds:
    head: {db/migrate/2026_a.rb: "def change\n  add_column :users, :fax, :string\nend"}
    verdict: safe
  a migration that adds a required column:
    head: {versions/a.py: "from alembic import op\ndef upgrade():\n    op.add_column('t', sa.Column('a', nullable=False))"}
    verdict: unknown
  a new task that only runs SQL:
    base: {dag.py: "from airflow import DAG\na = SqlOperator(task_id='a', sql='a.sql')\nb = SqlOperator(task_id='b', sql='b.sql')\na >> b"}
    head:
      dag.py: |
        from airflow import DAG
        a = SqlOperator(task_id='a', sql='a.sql', retries=3)
        b = SqlOperator(task_id='b', sql='b.sql')
        c = SqlOperator(task_id='c', sql='create table shop.mart.ids as select id from shop.mart.orders')
        a >> b >> c
    verdict: safe
    impacts: [added ids]
  a dashboard that reads a removed column:
    base:
      orders.dax: &view "EVALUATE SELECTCOLUMNS(mart.orders, [amount])"
    head: {sql/orders.sql: &no_amount "create or replace table shop.mart.orders as select id, note from shop.raw.orders"}
    verdict: unknown
    impacts: [removed orders.amount]
    says: ["may read `amount` of `mart.orders`"]
  a dashboard that does not read it:
    base: {orders.dax: *view}
    head: {sql/orders.sql: "create or replace table shop.mart.orders as select id, amount from shop.raw.orders"}
    verdict: changes
    impacts: [removed orders.note]
  a dashboard on a table of the same name in another schema:
    base: {orders.dax: "EVALUATE SELECTCOLUMNS(old.orders, [amount])", old.sql: create table shop.old.orders (amount int)}
    head: {sql/orders.sql: *no_amount}
    verdict: changes
    impacts: [removed orders.amount]
  a DataFrame job that takes the whole table:
    base: {copy.py: "import pyspark\nsend(spark.table('mart.orders'))"}
    head: {sql/orders.sql: *no_amount}
    verdict: unknown
    impacts: [removed orders.amount, removed copy.amount]
  a dashboard whose values change is a note:
    base: {orders.dax: *view}
    head: {sql/orders.sql: "create or replace table shop.mart.orders as select id, -amount as amount, note from shop.raw.orders"}
    verdict: changes
    impacts: [changed orders.amount]
    says: ['"kind":"unread_reader"']
  an unreadable file that names the table only in a comment:
    base: {other.sql: "select {{ columns }} from t -- unlike shop.mart.orders"}
    head: {sql/orders.sql: *no_amount}
    verdict: changes
    impacts: [removed orders.amount]
  a comment in a statement that is not understood:
    base: {s.sql: "create stream s on table t"}
    head: {s.sql: "-- New rows.\ncreate stream s\n  on table t"}
    verdict: safe
  a REVOKE:
    head: {access.sql: revoke select on table shop.mart.orders from role bi}
    verdict: changes
    impacts: [changed orders]
  a statement that moves to another file:
    base: {a.sql: "create stage s url = 's3://a/'"}
    head: {a.sql: null, b.sql: "CREATE STAGE s URL = 's3://a/'"}
    verdict: safe
  a branch of a script that other parameters take:
    base: {a.sql: "create table s.t as select 1 as a {% if params.get('few', false) %} limit 1 {% endif %}"}
    head: {a.sql: "create table s.t as select 1 as a {% if params.get('few', false) %} limit 2 {% endif %}"}
    verdict: unknown
  a sign in a parameter's expression:
    base: {a.sql: "create table s.t as select a from s.u limit {{ params.n + 1 }}"}
    head: {a.sql: "create table s.t as select a from s.u limit {{ params.n - 1 }}"}
    verdict: changes
    impacts: [changed t.a]
  a statement that binds on neither side:
    base: {a.sql: "create table s.t as select gone, 1 as one from shop.mart.orders"}
    head: {a.sql: "create table s.t as select gone, 1 as one from shop.mart.orders as o"}
    verdict: unknown
    says: [does not bind at the base either]
    never: [same result]
  a job that is named like a test:
    base: {jobs/ab_test.py: "import pyspark\nrun(1)", jobs/load_test.py: "import pyspark\ndef test_load(): run(1)"}
    head: {jobs/ab_test.py: "import pyspark\nrun(2)", jobs/load_test.py: "import pyspark\ndef test_load(): run(2)"}
    verdict: unknown
    says: ['"jobs/ab_test.py","status":"unread"', '"jobs/load_test.py","status":"ignored"']
  a data file that SQL loads:
    base: {data/rates.csv: "n\n1", data/other.csv: "n\n1", sql/r.sql: "create table r as select * from read_csv('data/rates.csv')"}
    head: {data/rates.csv: "n\n2", data/other.csv: "n\n2"}
    verdict: unknown
    says: ['"data/rates.csv","status":"unread"', '"data/other.csv","status":"ignored"']
  a new owner who revokes the other grants:
    head: {sql/own.sql: grant ownership on table shop.mart.orders to role loader revoke current grants}
    verdict: changes
    impacts: [changed orders]
  a script that only starts a job:
    base:
      lib/load.py: "import pyspark\ndef load(days): run(days)"
      daily.py: "from lib.load import load\nif __name__ == '__main__':\n    load(days=1)"
    head: {daily.py: "from lib.load import load\nif __name__ == '__main__':\n    load(days=2)"}
    verdict: unknown
    says: [it runs `lib/load.py`]
