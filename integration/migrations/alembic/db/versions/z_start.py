import sqlalchemy as sa
from alembic import op

revision, down_revision = "z", None


def upgrade() -> None:
    for name in ("users", "teams", "drafts"):
        op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), sa.Column("title", sa.String(9)))
    op.add_column("users", sa.Column("fax", sa.Text))
