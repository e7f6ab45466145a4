import csv
import os
import re
from pathlib import Path

import psycopg

from ksp_pipeline.store.psql import login

DOCS = Path(__file__).parents[2] / "docs"


def test_the_documented_queries_run_through_psql(ksp, provider):
    ksp("backfill", "100..110", "--rpc", provider.url)
    signature = ksp("sql", "-Atc", "select min(signature) from ksp.transactions").stdout.strip()
    queries = re.findall(r"```sql\n(.*?)```", (DOCS / "sql.md").read_text(), re.S)
    options = "--csv", "-v", "ON_ERROR_STOP=1", "-v", f"signature={signature}"
    fees, found, observed, unproven = (
        list(csv.DictReader(ksp("sql", *options, input=query).stdout.splitlines()))
        for query in queries
    )
    assert {int(row["slot"]) for row in fees} <= set(range(100, 111)) - {105, 106}
    assert fees
    assert [row["signature"] for row in found] == [signature]
    assert [row["method"] for row in observed] == ["getBlock"]
    assert unproven == []


def test_every_view_and_column_is_documented(ksp, store):
    with psycopg.connect(ksp("sql", "--dsn").stdout) as connection:
        columns = connection.execute(
            """select table_name, column_name from information_schema.columns
               where table_schema = 'ksp'"""
        ).fetchall()
    pages = (DOCS / "sql.md").read_text() + (DOCS / "reading.md").read_text()
    named = set(re.findall(r"`(?:ksp\.)?(\w+)`", pages))
    assert columns
    assert {name for column in columns for name in column} - named == set()


def test_a_password_stays_out_of_the_arguments():
    connection_string, environment = login("postgresql://me:hunter2@db/ksp?sslpassword=hunter3")
    assert "hunter" not in connection_string
    assert environment == {"PGPASSWORD": "hunter2"}


def test_the_version_is_printed(ksp):
    assert re.fullmatch(r"ksp \d+\.\d+\.\d+\n", ksp("--version").stdout)


def test_the_psql_beside_the_server_comes_first(ksp, tmp_path):
    (tmp_path / "psql").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "psql").chmod(0o755)
    ksp.environment["PATH"] = os.pathsep.join([str(tmp_path), *os.get_exec_path()])
    assert ksp("sql", "-Atc", "select 1").stdout == "1\n"
