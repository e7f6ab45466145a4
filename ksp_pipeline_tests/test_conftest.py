import os

import psycopg


def test_a_database_is_empty_and_its_owner_has_no_special_rights(database_url):
    with psycopg.connect(database_url) as connection:
        assert connection.info.parameter_status("is_superuser") == "off"
        tables = connection.execute("SELECT count(*) FROM pg_stat_user_tables").fetchone()
        assert tables == (0,)
        connection.execute("CREATE SCHEMA mine")


def test_the_home_is_a_scratch_folder(ksp_home):
    assert os.environ["KSP_HOME"] == str(ksp_home)
    assert not list(ksp_home.iterdir())
