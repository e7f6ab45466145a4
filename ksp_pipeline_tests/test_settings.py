import pytest

from ksp_pipeline.errors import UsageError
from ksp_pipeline.settings import load_settings

FILE = """
network = "devnet"
no_votes = true

[[endpoints]]
id = "paid"
url = "https://rpc.example/?key=${KSP_PAID_KEY}"
headers = { X-Token = "${KSP_PAID_KEY}" }
roles = ["live"]

[[endpoints]]
id = "own"
url = "http://127.0.0.1:8899"
"""


@pytest.fixture
def write(ksp_home, monkeypatch):
    monkeypatch.setenv("KSP_PAID_KEY", "s3cr3t")
    return lambda text: (ksp_home / "ksp.toml").write_bytes(text.encode())


def test_options_come_before_variables_and_variables_before_the_file(write, monkeypatch):
    write(FILE)
    assert load_settings(network=None).network == "devnet"
    monkeypatch.setenv("KSP_NETWORK", "testnet")
    monkeypatch.setenv("KSP_NO_VOTES", "false")
    assert (load_settings().network, load_settings().no_votes) == ("testnet", False)
    assert load_settings(network="mainnet").network == "mainnet"


def test_endpoints_take_secrets_from_the_environment_and_are_chosen_by_role_or_id(write):
    write(FILE)
    paid, _ = load_settings().http_endpoints("devnet")
    assert (paid.url, paid.headers) == ("https://rpc.example/?key=s3cr3t", {"X-Token": "s3cr3t"})
    assert [it.id for it in load_settings().http_endpoints("devnet", "backfill")] == ["own"]
    chosen = load_settings(rpc=["http://127.0.0.1:1", "paid"]).http_endpoints("devnet", "backfill")
    assert [(it.provider, it.priority) for it in chosen] == [("127.0.0.1", 0), ("rpc.example", 1)]


def test_without_endpoints_only_a_known_network_has_one():
    assert load_settings().http_endpoints("devnet")[0].provider == "api.devnet.solana.com"
    with pytest.raises(UsageError, match="no public endpoint"):
        load_settings().http_endpoints("simnet")


def test_a_file_saved_on_windows_gives_the_same_settings(write):
    write(FILE)
    clean = load_settings()
    write("\ufeff" + FILE.replace("\n", "\r\n").replace("no_votes", "No-Votes"))
    assert load_settings() == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('netwrok = "devnet"', "did you mean network"),
        (FILE + "prioirty = 1", "did you mean priority"),
        (FILE + "no_votes = true", "not a setting in that place"),
        (FILE + "concurrency = 0", r"endpoints\[1\].concurrency"),
        (FILE.replace('"own"', '"paid"'), "two endpoints"),
        (FILE.replace("KSP_PAID_KEY", "UNSET_KEY"), "UNSET_KEY, which is not set"),
        ('commitment = "confirmed"', "only the commitment `finalized`"),
        ("url = http://s3cr3t", "not valid TOML"),
    ],
)
def test_a_bad_file_names_the_cause(write, text, cause):
    write(text)
    with pytest.raises(UsageError, match=cause) as raised:
        load_settings().http_endpoints("devnet")
    assert "s3cr3t" not in str(raised.value)


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("KSP_DATABSE_URL", "postgresql://elsewhere")
    with pytest.raises(UsageError, match="did you mean KSP_DATABASE_URL"):
        load_settings()


def test_the_database_password_can_come_from_a_variable(write, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "s3cr3t")
    write('database_url = "postgresql://ksp:${DB_PASSWORD}@db/ksp"')
    assert load_settings().database_url == "postgresql://ksp:s3cr3t@db/ksp"
