"""Messages between a runner and its computing process: a line of JSON, then any bytes."""

import json
import socket
from multiprocessing.connection import Connection
from typing import Any


class Channel:
    """Sending and receiving raise EOFError or OSError once the other process has gone."""

    def __init__(self, end: socket.socket) -> None:
        self._connection: Connection[Any, Any] = Connection(end.detach())

    def send(self, message: dict[str, Any], attachment: bytes = b"") -> None:
        self._connection.send_bytes(json.dumps(message).encode() + b"\n" + attachment)

    def receive(self) -> tuple[dict[str, Any], bytes]:
        line, _, attachment = self._connection.recv_bytes().partition(b"\n")
        return json.loads(line), attachment

    def poll(self, seconds: float) -> bool:
        """Wait until `receive` would not block, and say whether that happened in time."""
        return self._connection.poll(seconds)

    def close(self) -> None:
        self._connection.close()
