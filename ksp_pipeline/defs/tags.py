"""The names by which the instance tells one kind of run from another."""

LOCATION = "ksp"
"""KSP's own code location."""

BULK = {"ksp/bulk": "true"}
"""Waits in the queue for one of `concurrent_runs` slots."""
LOCAL = {"ksp/local": "true"}
"""Stays on the coordinator when runs go to Celery."""
ONCE = {"dagster/max_retries": "0"}
"""Does not start again when its process dies."""
