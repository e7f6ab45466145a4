"""Solana's JSON-RPC read methods, answered from the Store."""
