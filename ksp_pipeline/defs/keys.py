"""The asset keys. They are public: other code locations depend on them."""

from dagster import AssetKey

GROUP = "ksp"
"""One for all: with several, the lineage opens folded, and shows no asset."""

RAW_TRANSACTIONS = AssetKey("raw_transactions")
LIVE_TRANSACTIONS = AssetKey("live_transactions")
SLOT_COVERAGE = AssetKey("slot_coverage")
CANONICAL_TRANSACTIONS = AssetKey("canonical_transactions")
CONFLICT_CASES = AssetKey("conflict_cases")
RESOLUTION_HISTORY = AssetKey("resolution_history")
PROVIDER_QUALITY = AssetKey("provider_quality")
ADDRESS_INDEX = AssetKey("address_index")
PLAIN_TABLES = AssetKey("plain_tables")
PARQUET_ARCHIVE = AssetKey("parquet_archive")
ENDPOINT_INVENTORY = AssetKey("endpoint_inventory")

PROVEN = (RAW_TRANSACTIONS, SLOT_COVERAGE, CANONICAL_TRANSACTIONS)
"""A partition of these is green only while it has no gap."""
