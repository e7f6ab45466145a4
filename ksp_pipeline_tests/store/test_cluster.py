import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import psycopg
import pytest

from ksp_pipeline.errors import StoreError
from ksp_pipeline.store.cluster import Cluster, address, programs
from ksp_pipeline_tests.conftest import disposable_cluster

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
START = (
    "import sys, pathlib; from ksp_pipeline.store.cluster import Cluster;"
    "print(Cluster(pathlib.Path(sys.argv[1])).start(), flush=True); sys.stdin.read()"
)


@pytest.fixture
def cluster_in():
    with ExitStack() as stack:
        yield lambda home: stack.enter_context(disposable_cluster(home))


def ask(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def remember(cluster):
    with psycopg.connect(cluster.start()) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS n")


def remembers(cluster):
    return ask(cluster.start(), "SELECT n FROM kept") == 7


def home_of(cluster):
    return cluster.data_directory.parents[1]


def postmaster(cluster):
    return int((cluster.data_directory / "postmaster.pid").read_text().split()[0])


def starter(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", START, home]
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("fsync", "on"),
        ("synchronous_commit", "on"),
        ("full_page_writes", "on"),
        ("data_checksums", "on"),
        ("listen_addresses", ""),
        ("server_encoding", "UTF8"),
    ],
)
def test_the_server_is_durable_and_private(cluster, setting, value):
    assert ask(cluster.url(), f"SHOW {setting}") == value


def test_the_log_holds_no_statement_or_parameter(own_cluster):
    with psycopg.connect(own_cluster.url()) as connection:
        connection.execute("CREATE TABLE t (a text PRIMARY KEY)")
        with pytest.raises(psycopg.errors.UniqueViolation):
            connection.execute("INSERT INTO t VALUES ('hush'), (%s)", ["hush"])
    own_cluster.stop()
    log = "".join(file.read_text() for file in own_cluster.data_directory.glob("log/*"))
    assert "duplicate key" in log
    assert "hush" not in log


def test_start_and_stop_can_be_repeated(own_cluster):
    remember(own_cluster)
    pid = postmaster(own_cluster)
    assert own_cluster.start() == own_cluster.url()
    assert postmaster(own_cluster) == pid
    own_cluster.stop()
    own_cluster.stop()
    assert not own_cluster.running()
    assert remembers(own_cluster)
    assert own_cluster.running()


def test_asking_and_stopping_create_nothing(tmp_path):
    cluster = Cluster(tmp_path / "home")
    cluster.stop()
    assert not cluster.running()
    assert not list(tmp_path.iterdir())


def test_a_further_database_can_be_asked_for_by_many_at_once(cluster):
    with ThreadPoolExecutor() as pool:
        (url,) = set(pool.map(cluster.create_database, ["further one"] * 4))
    assert ask(url, "SELECT current_database()") == "further one"


def test_many_processes_start_one_server(tmp_path, cluster_in):
    cluster = cluster_in(tmp_path)
    processes = [starter(tmp_path) for _ in range(6)]
    # The pipes would stay open if the server had inherited them.
    assert {process.communicate() for process in processes} == {(cluster.url() + "\n", "")}
    assert ask(cluster.url(), "SELECT current_database()") == "ksp"


def test_ctrl_c_spares_the_server(tmp_path, cluster_in):
    cluster = cluster_in(tmp_path)
    process = starter(tmp_path)
    process.stdout.readline()
    assert os.getsid(postmaster(cluster)) != process.pid
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert ask(cluster.url(), "SELECT 1") == 1


@pytest.mark.parametrize("initdb_dies_too", [False, True])
def test_a_start_killed_during_initdb_is_made_again(tmp_path, cluster_in, initdb_dies_too):
    cluster = cluster_in(tmp_path)
    process = starter(tmp_path)
    while not (tmp_path / "postgres/draft/global/pg_control").exists():
        assert process.poll() is None
        time.sleep(0.002)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    for child in children if initdb_dies_too else []:
        os.killpg(child.pid, signal.SIGKILL)
    remember(cluster)
    assert remembers(cluster)


def test_commits_survive_a_killed_server(own_cluster):
    remember(own_cluster)
    os.kill(postmaster(own_cluster), signal.SIGKILL)
    while own_cluster.running():
        time.sleep(0.01)
    assert remembers(own_cluster)


def test_a_backend_that_outlives_a_killed_server_does_not_block_the_next(own_cluster):
    remember(own_cluster)
    with closing(psycopg.connect(own_cluster.url())) as connection:
        connection.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
        busy = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO %'"
        while not ask(own_cluster.url(), busy):
            time.sleep(0.01)
        os.kill(postmaster(own_cluster), signal.SIGKILL)
        while own_cluster.running():
            time.sleep(0.01)
        assert remembers(own_cluster)


def test_a_stale_pid_that_now_names_another_server_is_ignored(own_cluster, cluster):
    remember(own_cluster)
    own_cluster.stop()
    for name in ("postmaster.pid", ".s.PGSQL.5432.lock"):
        shutil.copy(cluster.data_directory / name, own_cluster.data_directory)
    own_cluster.stop()
    assert remembers(own_cluster)
    assert ask(cluster.url(), "SELECT 1") == 1


def test_an_awkward_path_works_and_survives_an_emptied_tmp(tmp_path, monkeypatch):
    home = tmp_path / ("long" * 40) / 'it\'s "my" $HOME, 100% é\n'
    with tempfile.TemporaryDirectory(dir="/tmp") as links:
        monkeypatch.setattr(address, "LINKS", Path(links))
        with disposable_cluster(home) as cluster:
            remember(cluster)
            (folder,) = Path(links).iterdir()
            shutil.rmtree(folder)
            assert remembers(cluster)
            folder.chmod(0o777)
            with pytest.raises(StoreError, match="only you can open"):
                cluster.start()
            folder.chmod(0o700)
        assert not list(folder.iterdir())


def test_no_permission_changes_outside_its_folder(tmp_path, cluster_in):
    home = tmp_path / "closed" / "home"
    home.mkdir(parents=True)
    home.parent.chmod(0o700)

    def permissions():
        return [(path.stat().st_mode, path.stat().st_uid) for path in (home, *home.parents)]

    before = permissions()
    cluster_in(home).start()
    assert permissions() == before


@as_root
def test_another_user_is_refused(cluster_in):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home).chmod(0o755)
        cluster = cluster_in(Path(home))
        psql = [programs.find_programs().directory / "psql", "-Xc", "", cluster.start()]
        assert subprocess.run(psql).returncode == 0
        stranger = pwd.getpwnam("nobody")
        refused = subprocess.run(
            psql, user=stranger.pw_uid, group=stranger.pw_gid, cwd="/", capture_output=True
        )
        cluster.stop()
    assert b"Permission denied" in refused.stderr


@as_root
def test_another_users_link_in_place_of_its_folder_is_refused(tmp_path):
    elsewhere, link = tmp_path / "elsewhere", tmp_path / "postgres"
    elsewhere.mkdir()
    link.symlink_to(elsewhere)
    os.lchown(link, pwd.getpwnam("nobody").pw_uid, -1)
    with disposable_cluster(tmp_path) as cluster:
        with pytest.raises(StoreError, match="belongs to the user"):
            cluster.start()
        assert list(elsewhere.iterdir()) == []


def test_a_moved_or_copied_home_keeps_its_archive(own_cluster, tmp_path, cluster_in):
    remember(own_cluster)
    own_cluster.stop()
    copy = cluster_in(shutil.copytree(home_of(own_cluster), tmp_path / "copy"))
    moved = cluster_in(home_of(own_cluster).rename(tmp_path / "moved"))
    assert remembers(copy)
    assert remembers(moved)
    assert postmaster(copy) != postmaster(moved)


@pytest.mark.parametrize("lost", ["postgres", "postgres/data"])
def test_a_vanished_archive_is_not_replaced_by_an_empty_one(own_cluster, lost):
    own_cluster.stop()
    shutil.rmtree(home_of(own_cluster) / lost)
    with pytest.raises(StoreError, match="is missing"):
        own_cluster.start()
    assert not own_cluster.data_directory.exists()


def test_a_home_made_anew_is_empty_though_the_old_server_runs(own_cluster, tmp_path, cluster_in):
    remember(own_cluster)
    old = cluster_in(home_of(own_cluster).rename(tmp_path / "trash"))
    assert ask(own_cluster.start(), "SELECT to_regclass('kept')") is None
    assert remembers(old)
    old.stop()
    assert ask(own_cluster.url(), "SELECT 1") == 1


def test_another_major_version_is_named(own_cluster):
    own_cluster.stop()
    (own_cluster.data_directory / "PG_VERSION").write_text("99\n")
    with pytest.raises(StoreError, match=r"made by Postgres 99.*Install `postgresql-99`"):
        own_cluster.start()


def test_missing_programs_say_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(programs, "USUAL_PLACES", ())
    with pytest.raises(StoreError, match=r"found none\. Run `make install`"):
        Cluster(tmp_path).start()


def test_a_server_that_cannot_start_gives_its_reason(own_cluster):
    own_cluster.stop()
    (own_cluster.data_directory / "pg_hba.conf").write_text("nonsense\n")
    with pytest.raises(StoreError, match=r"did not start: could not load .*pg_hba\.conf"):
        own_cluster.start()


def test_a_home_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(StoreError, match="point KSP_HOME at one"):
        Cluster(tmp_path / "home").start()


@as_root
@pytest.mark.parametrize(
    ("options", "message"), [("ro", "Read-only file system"), ("size=8m", "is full. Free some")]
)
def test_an_unusable_disk_says_what_to_do(tmp_path, options, message):
    mount = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o {options} none "$0" && "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, tmp_path, "true"]).returncode:
        pytest.skip("cannot mount here")
    command = [*mount, tmp_path, sys.executable, "-c", START, tmp_path]
    last = subprocess.run(command, input="", capture_output=True, text=True).stderr.splitlines()[-1]
    assert last.startswith("ksp_pipeline.errors.StoreError")
    assert message in last
