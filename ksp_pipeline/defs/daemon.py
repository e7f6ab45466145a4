"""`dagster-daemon`, looking for a launched backfill every few seconds in place of every 30."""

from dagster._daemon import cli, controller

if __name__ == "__main__":
    # Dagster has no setting for this, and its version is pinned.
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 5
    cli.main()
