"""Both ends of the Celery queue. This module needs the `celery` extra."""

import socket
import uuid

from ksp_pipeline.errors import UsageError
from ksp_pipeline.settings import Settings, expand

try:
    from dagster_celery.launcher import CeleryRunLauncher
    from dagster_celery.tasks import create_execute_job_task
except ImportError:
    raise UsageError("scale-out needs the `celery` extra: pip install '.[celery]'") from None

_QUEUE = "dagster"


def celery_launcher(settings: Settings) -> CeleryRunLauncher:
    """No result backend: runs report to Postgres."""
    if not settings.broker_url:
        raise UsageError("set KSP_BROKER_URL to the Redis server, as in redis://HOST:6379/0")
    if not settings.database_url:
        raise UsageError(
            "other machines cannot reach the private cluster: with a broker, set KSP_DATABASE_URL"
        )
    url = expand(settings.broker_url)
    if not url.startswith(("redis://", "rediss://")):
        raise UsageError("the broker's URL starts with redis:// or rediss://")
    return CeleryRunLauncher(_QUEUE, broker=url)


def check_broker(settings: Settings) -> None:
    app = celery_launcher(settings).celery
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0, timeout=10)
    # Kombu, Redis and the URL parser each raise their own, and their text names the server.
    except Exception:
        raise UsageError("the broker cannot be reached, or refuses the password") from None


def work(settings: Settings, runs: int) -> int:
    """Executes runs until it is signalled, and returns the exit status."""
    app = celery_launcher(settings).celery
    create_execute_job_task(app)
    # A run that was fetched ahead would wait behind a busy process, and die with this machine.
    app.conf.update(worker_prefetch_multiplier=1, worker_disable_prefetch=True)
    worker = app.Worker(
        hostname=f"ksp-{uuid.uuid4().hex[:6]}@{socket.gethostname()}",
        concurrency=runs,
        queues=[_QUEUE],
        loglevel="WARNING",
        # The banner names the broker.
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)
