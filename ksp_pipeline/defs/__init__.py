"""KSP in Dagster. The names below are public, for assets in your own code location.

`definitions` is KSP's code location; `instance` and `launcher` are named in `dagster.yaml`.
"""

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.partitions import SLOT_PARTITIONS, slots_of
from ksp_pipeline.defs.resource import ArchiveResource

__all__ = ["SLOT_PARTITIONS", "ArchiveResource", "keys", "slots_of"]
