import re
import resource
import tomllib

from ksp_pipeline.raw.networks import NETWORKS
from ksp_pipeline.settings import Settings, load_settings
from ksp_pipeline.simulator import Provider


def test_the_file_changes_nothing_as_written(ksp, ksp_home):
    defaults = load_settings()
    assert str(ksp_home / "ksp.toml") in ksp("init").stdout
    assert load_settings() == defaults
    assert (ksp_home / "ksp.toml").stat().st_mode & 0o077 == 0


def test_it_loads_with_every_example_uncommented(ksp, ksp_home, monkeypatch):
    ksp("init")
    path = ksp_home / "ksp.toml"
    path.write_text(text := re.sub(r"(?m)^#(?=\S)", "", path.read_text()))
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "secret")
    settings = load_settings()
    plan = settings.live_plan("mainnet")
    assert [it.id for it in plan.endpoints] == ["main", "old"]
    assert plan.endpoints[1].headers == {"Authorization": "Bearer secret"}
    assert [it.source.kind for it in plan.feeds] == ["grpc-blocks", "ws-blocks"]
    assert plan.scope.no_votes and plan.scope.accounts
    unmentioned = set(Settings.__struct_fields__) - set(tomllib.loads(text))
    assert unmentioned == {"home", "commitment", "x_token"}


def test_it_never_overwrites(ksp, ksp_home):
    (ksp_home / "ksp.toml").write_text("not even TOML")
    assert "exists" in ksp("init", status=2).stderr
    assert (ksp_home / "ksp.toml").read_text() == "not even TOML"


def test_it_makes_the_home(ksp, ksp_home):
    ksp.environment["KSP_HOME"] = str(ksp_home / "new" / "home")
    ksp("init")
    assert (ksp_home / "new" / "home" / "ksp.toml").exists()


def test_a_misspelt_network_does_not_name_the_archive(ksp, chain):
    with Provider(chain, genesis_hash=NETWORKS["mainnet"].genesis_hash) as provider:
        backfill = "backfill", 100, "--rpc", provider.url, "--network"
        assert "it is on mainnet: did you mean" in ksp(*backfill, "mainet", status=2).stderr
        ksp(*backfill, "mainnet")


def test_a_failed_write_leaves_no_file(ksp, ksp_home):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    ksp.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    with ksp.start("init", preexec_fn=limit_files) as process:
        assert process.communicate()[1] == "ksp: File too large\n"
    assert not (ksp_home / "ksp.toml").exists()
