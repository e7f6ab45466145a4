"""Pure logic: RAW v1, wire formats, deliveries and the comparison of two variants."""
