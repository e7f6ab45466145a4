import pytest


@pytest.mark.parametrize("group", [(), ("campaigns",), ("conflicts",), ("index",)])
def test_no_summary_is_cut_short(ksp, group):
    assert "..." not in ksp(*group, "--help").stdout.partition("Commands:\n")[2]
