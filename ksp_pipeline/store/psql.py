"""How psql, and other clients, reach the archive."""

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from psycopg.conninfo import make_conninfo

from ksp_pipeline.errors import StoreError
from ksp_pipeline.store.cluster.programs import find_programs
from ksp_pipeline.store.database import parameters_of


class Login(NamedTuple):
    connection_string: str
    """Without secrets, since other users can read a process's arguments."""
    environment: dict[str, str]


def login(url: str) -> Login:
    parameters = parameters_of(url)
    password = parameters.pop("password", None)
    parameters.pop("sslpassword", None)
    return Login(make_conninfo(**parameters), {"PGPASSWORD": password} if password else {})


def find_psql() -> str:
    # The server's own comes first: Debian's psql on PATH is a wrapper that may have no client.
    places = os.get_exec_path()
    with suppress(StoreError):
        places.insert(0, str(find_programs().directory))
    if found := shutil.which("psql", path=os.pathsep.join(places)):
        return found
    raise StoreError("psql is not installed: install Postgres's client programs")
