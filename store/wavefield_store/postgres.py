"""Connections to PostgreSQL that give up on a server which has gone silent.

A frozen server's kernel still acknowledges packets, and the server enforces no timeout of its own,
so only the client's clock can end the wait.
"""

from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

PING_SECONDS = 3
# Past the longest that a statement waits for a lock.
STATEMENT_SECONDS = 30
NETWORK_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}

Answer = TypeVar("Answer")


class _Connection(psycopg.Connection[Any]):
    patience: float = PING_SECONDS

    def wait(
        self, gen: PQGen[Answer], interval: float = 0.1, timeout: float | None = None
    ) -> Answer:
        try:
            return super().wait(gen, interval, self.patience if timeout is None else timeout)
        except psycopg.OperationalError:
            # The answer may yet come, and would be taken for that of the next statement.
            if self.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self.pgconn.finish()
            raise


def open_postgres(url: sa.URL, pool_wait_seconds: float) -> sa.Engine:
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg", query=NETWORK_TIMEOUTS | dict(url.query)),
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_pre_ping=True,
        pool_timeout=pool_wait_seconds,
    )

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> _Connection:
        return _Connection.connect(*arguments, **options)

    # The pool pings a connection before it announces the checkout.
    @sa.event.listens_for(engine, "checkout")
    def allow_statements(connection: _Connection, *_: object) -> None:
        connection.patience = STATEMENT_SECONDS

    @sa.event.listens_for(engine, "checkin")
    def expect_ping(connection: _Connection | None, _record: object) -> None:
        if connection is not None:
            connection.patience = PING_SECONDS

    return engine
