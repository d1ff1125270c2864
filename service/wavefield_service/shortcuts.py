"""Skips routing and parameter checks for a URL that has passed them before.

They cost more than a one-row prediction does, and their outcome depends on the URL alone.
"""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from wavefield_service.errors import FORESEEN, answer_error

MOST_URLS = 4096
LONGEST_QUERY = 200
_OFFER = "wavefield.shortcut"

Handler = Callable[[Request], Awaitable[Response]]


def offer_shortcut(request: Request, handler: Handler) -> None:
    """Say that `handler` may answer later requests with this method, path and query."""
    request.scope[_OFFER] = handler


class Shortcuts:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._known: dict[tuple[str, str, bytes], tuple[BaseRoute, Handler]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        url = scope["method"], scope["path"], scope["query_string"]
        if url not in self._known:
            await self._app(scope, receive, send)
            if _OFFER in scope and len(scope["query_string"]) <= LONGEST_QUERY:
                if len(self._known) >= MOST_URLS:
                    self._known.clear()
                self._known[url] = scope["route"], scope[_OFFER]
            return None
        scope["route"], handler = self._known[url]
        request = Request(scope, receive)
        try:
            response = await handler(request)
        except FORESEEN as error:
            response = await answer_error(request, error)
        return await response(scope, receive, send)
