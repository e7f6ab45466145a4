"""The private Postgres cluster, which lives wholly inside a home folder."""

from ksp_pipeline.store.cluster.server import Cluster

__all__ = ["Cluster"]
