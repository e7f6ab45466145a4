"""The first page, and the search box."""

from datetime import timedelta
from itertools import islice

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ksp_pipeline.desk.health import check_health
from ksp_pipeline.desk.pages import charts
from ksp_pipeline.desk.pages.render import path_of, render, store_of
from ksp_pipeline.errors import UsageError
from ksp_pipeline.store.subjects import parse_target

_MOST_SCOPES = 8
_BARS = 60
_PERIOD = timedelta(days=1)


def overview(request: Request) -> Response:
    store, state = store_of(request), request.app.state
    scopes = store.overview.coverage()
    rates = store.overview.rates(_PERIOD, _BARS)
    return render(
        request,
        "overview.html",
        health=check_health(store, state.max_lag_seconds),
        strips={id_: charts.strip(it) for id_, it in islice(scopes.items(), _MOST_SCOPES)},
        strip_width=charts.STRIP_WIDTH,
        other_scopes=max(0, len(scopes) - _MOST_SCOPES),
        gaps=store.repairs.gaps(),
        rates=rates,
        bars=charts.bars(rates) if rates else [],
        disk_bytes=state.figures.disk_bytes(),
        free_bytes=store.disk.free_bytes(),
        paused=store.disk.pause(),
        scorecard=state.figures.provider_quality(),
    )


def search(request: Request) -> Response:
    typed = request.query_params.get("q", "")
    try:
        # People paste slots with their thousands separators, and an explorer's whole address.
        last = typed.partition("?")[0].strip().rstrip("/").rpartition("/")[2]
        target = parse_target(last.translate(dict.fromkeys(b",_ ")))
    except UsageError:
        raise UsageError(f"{typed[:100]!r} is neither a signature nor a slot") from None
    return RedirectResponse(path_of(target), 303)
