"""Path and query parameters that several routes share."""

from typing import Annotated

from fastapi import Path, Query

Id = Annotated[str, Path(description="The id that the service gave it.")]
PageSize = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
PageToken = Annotated[str | None, Query(description="The `next_page_token` of the last page.")]
Offset = Annotated[int, Query(ge=0, lt=2**53, description="How many rows to skip.")]
Limit = Annotated[
    int | None, Query(ge=0, lt=2**53, description="The most rows to return; by default all.")
]
Level = Annotated[
    float, Query(ge=0.5, le=0.9999, description="The share that intervals should cover.")
]

PAGE_SIZE = 100
LEVEL = 0.95
