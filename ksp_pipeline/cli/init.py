"""`ksp init`."""

import os
from pathlib import Path

from ksp_pipeline.cli.output import say
from ksp_pipeline.errors import UsageError


def init() -> None:
    """Write a commented ksp.toml into KSP_HOME. It never overwrites one."""
    from ksp_pipeline.cli.homes import given_home
    from ksp_pipeline.settings import FILE_NAME

    template = Path(__file__).with_name("template.toml").read_bytes()
    path = given_home() / FILE_NAME
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        # Private, since people paste keys into it whatever it says.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise UsageError(f"{path} exists, and is left as it is") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(template)
    except OSError:
        path.unlink()  # Or the next try would take it for the user's own.
        raise
    say(f"Wrote {path}. Add your endpoints to it, then try them with `ksp doctor`.")
