"""A raw archive of Solana transactions in Postgres. `open_archive` reads it from Python."""

# Every command and worker process runs this file, so it imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ksp_pipeline.api import (
        Archive,
        Change,
        Holes,
        Incomplete,
        KspError,
        NotFound,
        Scan,
        SlotRange,
        Transaction,
        UsageError,
        Verdict,
        open_archive,
    )

__all__ = [
    "Archive",
    "Change",
    "Holes",
    "Incomplete",
    "KspError",
    "NotFound",
    "Scan",
    "SlotRange",
    "Transaction",
    "UsageError",
    "Verdict",
    "open_archive",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ksp_pipeline import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
