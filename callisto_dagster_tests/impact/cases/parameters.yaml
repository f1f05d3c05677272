base:
  orders.sql: create or replace table db.s.orders as select id, amount from db.raw.sales
head:
  orders.sql: create or replace table db.s.orders as select id from db.raw.sales
verdict: breaks
impacts: [removed orders.amount, "fails total :1", fails total.total]
cases:
  a reader's schema:
    base: {total.sql: "create table db.m.total as select sum(amount) as total from {{ params.schema }}.orders"}
  a part of a reader's database:
    base: {total.sql: "create table db.m.total as select sum(amount) as total from db_{{ params.env }}.s.orders"}
  a migration's placeholder:
    base: {total.sql: create table db.m.total as select sum(amount) as total from db.s.orders}
    head: {migrations/V2__drop.sql: "alter table ${db}.s.orders drop column amount"}
  one parameter in two tools:
    base:
      orders.sql: ""
      migrations/V1__make.sql: "create table ${schema}.orders (id int, amount int)"
      total.sql: "create table db.m.total as select sum(amount) as total from {{ params.schema }}.orders"
    head: {migrations/V2__drop.sql: "alter table ${schema}.orders drop column amount"}
  two parameters are two schemas:
    base:
      orders.sql: "create table {{ params.mart }}.orders as select id, amount from db.raw.sales"
      total.sql: "create table db.m.total as select sum(amount) as total from {{ params.raw }}.orders"
    head: {orders.sql: "create table {{ params.mart }}.orders as select id from db.raw.sales"}
    verdict: changes
    impacts: [removed orders.amount]
  a table is not what it is made from:
    base:
      sales.sql: "create table db.raw.sales as select id, amount from {{ params.source }}.orders"
    verdict: changes
    impacts: [removed orders.amount]
