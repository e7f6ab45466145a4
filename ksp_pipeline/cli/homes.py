"""Where the real home and the demo's are, without reading any settings file."""

import os
from pathlib import Path

from ksp_pipeline.settings import Settings

DEMO_MARKER = "demo.created"
"""Only a folder that holds this file is ever emptied."""


def given_home() -> Path:
    return Settings(home=os.environ.get("KSP_HOME", "").strip() or Settings().home).home_path


def demo_folder() -> Path | None:
    """KSP_HOME may already point at it."""
    home = given_home()
    return next((it for it in (home, home / "demo") if (it / DEMO_MARKER).exists()), None)
