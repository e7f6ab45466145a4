"""Partitions are slot ranges of the archive's width, from slot 0, added in order."""

import re

from dagster import DagsterInstance, DynamicPartitionsDefinition

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.slots import SlotRange

NAME = "slots"
MOST_PARTITIONS = 200_000

SLOT_PARTITIONS = DynamicPartitionsDefinition(name=NAME)


def slots_of(partition_key: str) -> SlotRange:
    if not (found := re.fullmatch(r"([0-9]{10,19})-([0-9]{10,19})", partition_key)):
        raise UsageError(f"{partition_key[:60]!r} is not a partition that KSP added: delete it")
    return SlotRange(int(found[1]), int(found[2]))


def partition_key(number: int, width: int) -> str:
    """Zero-padded, so that keys sort as their slots do."""
    return f"{number * width:010}-{(number + 1) * width - 1:010}"


def add_partitions(instance: DagsterInstance, width: int, slot: int) -> int:
    """Up to the one that holds this slot. Returns how many were missing."""
    last = slot // width
    if last >= MOST_PARTITIONS:
        raise UsageError(
            f"slot {slot:,} lies past {MOST_PARTITIONS:,} partitions of {width:,} slots, which is "
            "more than Dagster can show: an archive of this chain needs a larger partition_width"
        )
    if instance.has_dynamic_partition(NAME, partition_key(last, width)):
        return 0
    known = set(instance.get_dynamic_partitions(NAME))
    missing = [key for it in range(last + 1) if (key := partition_key(it, width)) not in known]
    instance.add_dynamic_partitions(NAME, missing)
    return len(missing)
