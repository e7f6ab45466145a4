"""The Store Desk: pages, the JSON-RPC read endpoint, metrics and health."""
