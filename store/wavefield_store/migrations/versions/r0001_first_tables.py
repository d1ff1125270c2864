"""Items, jobs and their parts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "items",
        _number(),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Index("items_by_kind", "kind", "number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        _number(),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("n_parts", sa.Integer, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("final_progress", sa.Double),
        sa.Column("result_kind", sa.Text),
        sa.Column("result_id", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("idempotency_digest", sa.Text, unique=True),
        sa.Column("request_digest", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Index("jobs_by_state", "state", "number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "job_inputs",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("item_id", sa.Text, sa.ForeignKey("items.id"), primary_key=True),
        sa.Index("job_inputs_by_item", "item_id"),
    )
    op.create_table(
        "parts",
        _number(),
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("output", sa.LargeBinary),
        sa.Index("parts_by_job", "job_id", "position", unique=True),
        sa.Index("parts_in_turn", "state", "priority", "number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "generated_values",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
