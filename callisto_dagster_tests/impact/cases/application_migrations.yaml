# An application's migration reaches the warehouse through the jobs and the aliases that the catalog knows.
jobs:
  - {name: copy, inputs: {"postgres://db:5432 shop.public.users": id email fax}, outputs: {raw.app.people: id mail},
     lineage: {id: id, mail: email}}
  - {name: domains, sql: "create or replace table db.m.domains as select split_part(mail, '@', 2) as domain from raw.app.people",
     inputs: {raw.app.people: id mail}, outputs: {db.m.domains: domain}}
  - {name: staff, sql: "create or replace table db.m.users as select id, email from hr.raw.staff",
     inputs: {hr.raw.staff: id email}, outputs: {db.m.users: id email}}
  - {name: letters, sql: "create or replace table db.m.letters as select email from db.m.users",
     inputs: {db.m.users: id email}, outputs: {db.m.letters: email}}
base:
  alembic/versions/a.py: |
    from alembic import op
    revision, down_revision = "a", None
    def upgrade(): op.create_index("by_id", "users", ["id"])
cases:
  a dropped column fails the job that copies it, and not the warehouse's table of the same name:
    head:
      alembic/versions/b.py: &drop |
        from alembic import op
        revision, down_revision = "b", "a"
        def upgrade(): op.drop_column("users", "email")
    verdict: breaks
    impacts: [removed users.email, fails people declared, fails people.mail declared, blocked domains declared,
              blocked domains.domain declared]
    says: ['"namespace":"postgres://db:5432"']
  a column that the job does not copy:
    head:
      shop/migrations/0002_fax.py: |
        from django.db import migrations
        class Migration(migrations.Migration):
            operations = [migrations.RunSQL("alter table users drop column fax")]
    verdict: changes
    impacts: [removed users.fax]
  an alias ties the table to its replica:
    config: |
      [catalog.aliases]
      "postgres://db:5432/shop.public.users" = "snowflake://acme-prod/raw.app.people"
    jobs:
      - {name: domains, sql: "create or replace table db.m.domains as select lower(email) as domain from raw.app.people",
         inputs: {raw.app.people: id email}, outputs: {db.m.domains: domain}}
      - {name: backup, inputs: {"postgres://db:5432 shop.public.users": }, outputs: {}}
    head: {alembic/versions/b.py: *drop}
    verdict: breaks
    impacts: [removed people.email, fails domains, fails domains.domain, fails backup inferred]
  with no such table in an application's database, the warehouse's is left alone:
    jobs:
      - {name: letters, sql: "create or replace table db.m.letters as select email from db.m.users",
         inputs: {db.m.users: id email}, outputs: {db.m.letters: email}}
    head: {alembic/versions/b.py: *drop}
    verdict: changes
    impacts: [removed users.email]
