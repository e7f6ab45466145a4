"""The address of each page."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ksp_pipeline.desk.pages import decide, lists, overview, subject

PAGES: list[BaseRoute] = [
    Route("/", overview.overview),
    Route("/search", overview.search),
    Route("/cases", lists.cases),
    Route("/history", lists.history),
    Route("/tx/{target}", subject.subject),
    Route("/tx/{target}", decide.decide, methods=["POST"]),
    Route("/tx/{target}/{hash}.json", subject.variant_bytes),
    Route("/block/{target}", subject.subject),
    Route("/block/{target}", decide.decide, methods=["POST"]),
    Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
]
