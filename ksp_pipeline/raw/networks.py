"""The public Solana clusters."""

import re
from typing import NamedTuple

from ksp_pipeline.errors import UsageError

DEFAULT_NETWORK = "mainnet"
_EPOCH_SLOTS = 432_000
_FIRST_WARM_UP_SLOTS = 32


class Network(NamedTuple):
    genesis_hash: str
    public_url: str
    warm_up_epochs: int = 0


NETWORKS = {
    "mainnet": Network(
        "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d", "https://api.mainnet.solana.com"
    ),
    "devnet": Network(
        "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG", "https://api.devnet.solana.com"
    ),
    "testnet": Network(
        "4uhcVJyU9pJkvQyS88uRDiswHXSCkY3zQawwpjk2NsNY", "https://api.testnet.solana.com", 14
    ),
}


def network_name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,62}", name):
        raise UsageError("a network's name is letters, digits, '.', '_' and '-'")
    return "mainnet" if name == "mainnet-beta" else name


def network_of(genesis_hash: str) -> str | None:
    return next((name for name, it in NETWORKS.items() if it.genesis_hash == genesis_hash), None)


def epoch_start(network: str, epoch: int) -> int:
    """Warm-up epochs start at 32 slots and double. Other networks are taken to have none."""
    warm_up = min(epoch, NETWORKS[network].warm_up_epochs if network in NETWORKS else 0)
    return _FIRST_WARM_UP_SLOTS * ((1 << warm_up) - 1) + (epoch - warm_up) * _EPOCH_SLOTS
