"""Cases and history: filtered, grouped and paged by cursor, with no payload read."""

import re
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from ksp_pipeline.desk.pages.render import render, store_of
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.slots import EVERY_SLOT
from ksp_pipeline.store.cases import CaseFilter

PAGE_ROWS = 50

_Status = Literal["open", "resolved", "all"]
_STATUSES: dict[str, _Status] = {"open": "open", "resolved": "resolved", "all": "all"}


def cases(request: Request) -> Response:
    store = store_of(request)
    query, wanted = _filter(request, "open")
    after = cursor(request, "after", 2)
    groups = store.cases.groups(wanted)
    start = (after[0], after[1]) if after else None
    rows = store.cases.page(wanted, PAGE_ROWS + 1, start) if groups else []
    return render(
        request,
        "cases.html",
        query=query,
        wanted=wanted,
        groups=groups,
        rows=rows[:PAGE_ROWS],
        paged=bool(after),
        onward=len(rows) > PAGE_ROWS and {"after": "{}.{}".format(*rows[PAGE_ROWS - 1].cursor)},
    )


def history(request: Request) -> Response:
    store = store_of(request)
    query, wanted = _filter(request, "all")
    before = cursor(request, "before", 1)
    groups = store.cases.groups(wanted)
    start = before[0] if before else None
    rows = store.cases.history(wanted, PAGE_ROWS + 1, start, by_operators=bool(query["by"]))
    return render(
        request,
        "history.html",
        query=query,
        groups=groups,
        rows=rows[:PAGE_ROWS],
        standing=store.cases.standing(),
        paged=bool(before),
        onward=len(rows) > PAGE_ROWS and {"before": rows[PAGE_ROWS - 1].id},
    )


def cursor(request: Request, name: str, parts: int) -> list[int]:
    """Numbers joined by dots, of which the first is not negative. Empty on the first page."""
    if not (text := request.query_params.get(name)):
        return []
    if re.fullmatch(r"[0-9]{1,19}" + r"\.-?[0-9]{1,19}" * (parts - 1), text):
        numbers = [*map(int, text.split("."))]
        if all(-(2**63) <= it < 2**63 for it in numbers):
            return numbers
    raise UsageError("the place of this page in its list is malformed: start from the first page")


def _filter(request: Request, status: _Status) -> tuple[dict[str, str], CaseFilter]:
    names = ("status", "by", "field", "endpoint", "range")
    query = {name: request.query_params.get(name, "").strip() for name in names}
    if not all(it.isprintable() for it in query.values()):
        raise UsageError("a filter cannot hold control characters")
    if (query["status"] or status) not in _STATUSES:
        raise UsageError("a status is open, resolved or all")
    store = store_of(request)
    return query, CaseFilter(
        _STATUSES[query["status"] or status],
        query["field"] or None,
        query["endpoint"] or None,
        store.reads.range(query["range"], store.network) if query["range"] else EVERY_SLOT,
    )
