"""Whether the archive is keeping up, for `/health`, `getHealth` and the overview."""

from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ksp_pipeline.errors import StoreError
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.snapshots import Snapshot


class Health(NamedTuple):
    status: str
    """`ok`, or a static code."""
    detail: str
    worker: Snapshot | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"


def check_health(store: Store, max_lag_seconds: float) -> Health:
    try:
        worker, wanted = store.workers.latest(), store.runs.live_wanted()
    except StoreError as error:
        return Health("store_unavailable", str(error))
    if not worker or worker.state == "Stopped":
        if wanted:
            return Health("absent", "live is turned on in Dagster, but no worker runs", worker)
        return Health("ok", "live is turned off", worker)
    if worker.state == "Faulted":
        return Health("faulted", f"the live worker has faulted ({worker.error})", worker)
    if worker.lag_seconds > max_lag_seconds:
        lag = f"{worker.lag_seconds:,.0f} s behind, and the limit is {max_lag_seconds:,.0f} s"
        return Health("behind", f"the live worker is {lag}", worker)
    # With no source it cannot see the tip move, so its lag proves nothing.
    if worker.state == "Running" and worker.health == "Unhealthy":
        return Health("unhealthy", "the live worker is Unhealthy, and trying to recover", worker)
    return Health("ok", f"the live worker is {worker.state} and {worker.health}", worker)


def health(request: Request) -> Response:
    found = check_health(request.app.state.store, request.app.state.max_lag_seconds)
    return JSONResponse({"status": found.status, "detail": found.detail}, 200 if found.ok else 503)
