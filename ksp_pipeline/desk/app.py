"""The routes, behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from ksp_pipeline.desk.figures import Figures
from ksp_pipeline.desk.guard import Guard
from ksp_pipeline.desk.health import health
from ksp_pipeline.desk.metrics import metrics
from ksp_pipeline.desk.pages.render import error_page
from ksp_pipeline.desk.pages.routes import PAGES
from ksp_pipeline.desk.rpc.endpoint import rpc
from ksp_pipeline.errors import KspError
from ksp_pipeline.store.facade import Store

MAX_REQUEST_BYTES = 256 << 10
# Each thread holds a connection to Postgres. JSON-RPC has its own, so it cannot starve the pages.
_PAGE_THREADS = 8
_RPC_THREADS = 4


def make_app(store: Store, token: str, max_lag_seconds: float) -> ASGIApp:
    app = Starlette(
        routes=[
            Route("/rpc", rpc, methods=["POST"]),
            Route("/health", health),
            Route("/metrics", metrics),
            *PAGES,
        ],
        exception_handlers={KspError: error_page, HTTPException: error_page},
        lifespan=_lifespan,
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.state.store = store
    app.state.figures = Figures(store)
    app.state.max_lag_seconds = max_lag_seconds
    return Guard(app, token)


@asynccontextmanager
async def _lifespan(app: Starlette) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = _PAGE_THREADS
    app.state.rpc_threads = CapacityLimiter(_RPC_THREADS)
    yield
