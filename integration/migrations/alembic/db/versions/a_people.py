import sqlalchemy as sa
from alembic import op

revision, down_revision = "a", "z"


def upgrade() -> None:
    op.rename_table("users", "people")
    with op.batch_alter_table("people") as batch:
        batch.drop_column("fax")
        batch.alter_column("title", new_column_name="name", type_=sa.Text())
        batch.add_column(sa.Column("team_id", sa.Integer))
        batch.create_index("by_team", ["team_id"])
    op.execute("ALTER TABLE teams RENAME COLUMN title TO label")
    op.drop_table("drafts")
