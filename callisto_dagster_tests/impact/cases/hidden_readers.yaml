base:
  stg.sql: create table db.s.stg as select 1 as a, 2 as b
head:
  stg.sql: create table db.s.stg as select 2 as b
verdict: unknown
impacts: [removed stg.a]
cases:
  SQL that is not UTF-8:
    base:
      # "-- caf\xe9", then: select a from db.s.stg
      report.sql: !!binary LS0gY2Fm6QpzZWxlY3QgYSBmcm9tIGRiLnMuc3Rn
    says: [not UTF-8]
  Python that cannot be parsed:
    base: {old.py: "print 'x'; run('select a from db.s.stg')", other.py: "print 'x'; run('select a from db.s.t')"}
    says: [old.py]
    never: [other.py]
  a table from a loop:
    base: {loop.py: "for name in ['db.s.stg', 'db.s.t']: run(f'select a from {name}')"}
  a template that two tasks run:
    base:
      copy.sql: "insert into db.m.out (x) select a from {{ params.table }}"
      dag.py: |
        Operator(task_id='one', sql='copy.sql', params={'table': 'db.s.t'})
        Operator(task_id='two', sql='copy.sql', params={'table': 'db.s.stg'})
        Operator(task_id='three', sql='copy.sql', params={'table': 'db.s.u'})
    verdict: breaks
    impacts: [removed stg.a, "fails out :1", fails out.x]
  an Alembic migration:
    head: {versions/1_drop.py: "from alembic import op\ndef upgrade(): op.drop_column('stg', 'a')"}
    verdict: changes
  an Alembic migration that only adds:
    head:
      versions/1_add.py: |
        from alembic import op
        from sqlalchemy import Column, Text
        def upgrade(): op.add_column('stg', Column('c', Text))
        def downgrade(): op.drop_column('stg', 'c')
    verdict: safe
    impacts: [added stg.c]
  a query that grows piece by piece:
    base:
      job.py: |
        query = "insert into db.m.out (x) select b from db.s.stg"
        if recent:
            query += " where a > 0"
    verdict: breaks
    impacts: [removed stg.a, "fails out :1"]
