"""The addresses that every seeded chain uses, so that filters and histories have matches."""

from hashlib import sha256

from solders.pubkey import Pubkey


def named(name: str) -> str:
    """The same 32 bytes for the same name, in base58: an address or a hash."""
    return str(Pubkey(sha256(name.encode()).digest()))


VOTE_PROGRAM = "Vote111111111111111111111111111111111111111"
SYSTEM_PROGRAM = "11111111111111111111111111111111"
TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
COMPUTE_BUDGET_PROGRAM = "ComputeBudget111111111111111111111111111111"

#: Each swap calls one of these.
PROGRAMS = (
    "JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4",
    "whirLbMiicVdio4qvUfM5KAg6Ct8VwpYzGff3uctyCc",
    "675kPX9MHTjS2zt1qfr1NYHuzeLXfQM9H24wFSUt1Mp8",
)
#: Mint and decimals.
MINTS = (
    ("So11111111111111111111111111111111111111112", 9),
    ("EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v", 6),
    ("DezXAZ8z7PnrnRJjz3wXBoRgixCa6xjnB7YaB1pPB263", 5),
)

#: In half of the swaps: a loaded address where the swap has a lookup table, else a static key.
BUSY = named("busy")
#: A static key of one swap in twenty.
RARE = named("rare")
#: Never a static key, and never in a log: half of the lookup tables load it.
LOADED_ONLY = named("loaded only")
POOL = tuple(named(f"pool {number}") for number in range(200))
