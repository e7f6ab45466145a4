"""The decision form. It carries the case's revision, so that a stale decision is refused."""

import re
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ksp_pipeline.desk.pages.render import path_of, status_of, store_of
from ksp_pipeline.desk.pages.subject import ACTOR_COOKIE, subject_page, target_of
from ksp_pipeline.errors import DecisionRefused, NotFound, UsageError
from ksp_pipeline.store.decisions import Decisions
from ksp_pipeline.store.journal import Author
from ksp_pipeline.store.subjects import Target

_NAMELESS = "desk"
_COOKIE_SECONDS = 365 * 86_400


async def decide(request: Request) -> Response:
    async with request.form(max_files=0) as sent:
        names = ("choice", "revision", "actor", "reason")
        form = {name: str(sent.get(name, "")).strip() for name in names}
    return await run_in_threadpool(_decide, request, form)


def _decide(request: Request, form: dict[str, str]) -> Response:
    store, target = store_of(request), target_of(request)
    try:
        _apply(store.decisions, target, form)
    except (DecisionRefused, NotFound, UsageError) as error:
        return subject_page(request, form, str(error), status_of(error))
    case = store.cases.of(target)
    response = RedirectResponse(f"{path_of(target)}?recorded={case and case.revision}", 303)
    actor = quote(form["actor"][:100])
    response.set_cookie(ACTOR_COOKIE, actor, _COOKIE_SECONDS, httponly=True, samesite="strict")
    return response


def _apply(decisions: Decisions, target: Target, form: dict[str, str]) -> None:
    if not form["reason"]:
        raise UsageError("a decision needs a reason")
    author = Author(form["actor"] or _NAMELESS, form["reason"].replace("\r\n", "\n"))
    revision = _number(form["revision"], "the case's revision")
    match form["choice"].split():
        case ["keep"]:
            decisions.keep(target, author, revision)
        case ["reopen"]:
            decisions.reopen(target, author, revision)
        case ["promote", hash_, slot]:
            decisions.promote(target, hash_, author, revision, _number(slot, "the variant's slot"))
        case ["restore", hash_, slot]:
            decisions.restore(target, author, revision, hash_, _number(slot, "the variant's slot"))
        case ["merge", *hashes]:
            decisions.merge(target, author, revision, hashes)
        case _:
            raise UsageError("choose what to do")


def _number(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise UsageError(f"the form lacks {what}")
    return int(text)
