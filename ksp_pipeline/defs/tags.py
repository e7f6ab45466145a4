"""The names by which the instance tells one kind of run from another."""

LOCATION = "ksp"
"""KSP's own code location."""

BULK = {"ksp/bulk": "true"}
"""Waits in the queue for one of `concurrent_runs` slots."""
LOCAL = {"ksp/local": "true"}
"""Stays on the coordinator when runs go to Celery."""
FIRST = {"dagster/priority": "1"}
"""Is launched before the others that are ready."""
ONCE = {"dagster/max_retries": "0"}
"""Does not start again when its process dies."""
