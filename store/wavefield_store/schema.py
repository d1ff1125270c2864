"""The SQL tables. A change here needs a migration, and a new `REVISION`.

Times are seconds since 1970 on the database's clock, so machines need not agree on the time.
JSON is kept as text, which holds any string on both databases.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0001"

metadata = MetaData()

# SQLite counts up only in a column declared as INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

items = Table(
    "items",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("summary", Text, nullable=False),
    Index("items_by_kind", "kind", "number"),
    sqlite_autoincrement=True,
)

jobs = Table(
    "jobs",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("request_id", Text),
    Column("n_parts", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("final_progress", Double),
    Column("result_kind", Text),
    Column("result_id", Text),
    Column("error", Text),
    Column("idempotency_digest", Text, unique=True),
    Column("request_digest", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Index("jobs_by_state", "state", "number"),
    sqlite_autoincrement=True,
)

# The two tables below have rows for unfinished jobs only.
job_inputs = Table(
    "job_inputs",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("item_id", Text, ForeignKey("items.id"), primary_key=True),
    Index("job_inputs_by_item", "item_id"),
)

parts = Table(
    "parts",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("job_id", Text, ForeignKey("jobs.id"), nullable=False),
    Column("position", Integer, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("state", Text, nullable=False),
    # When a queued part may be claimed, or when the lease on a running part runs out.
    Column("due_at", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("host", Text),
    Column("progress", Double, nullable=False),
    Column("output", LargeBinary),
    Index("parts_by_job", "job_id", "position", unique=True),
    Index("parts_in_turn", "state", "priority", "number"),
    sqlite_autoincrement=True,
)

generated_values = Table(
    "generated_values",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
