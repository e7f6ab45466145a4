"""A local cluster with faulty providers, for the demo, tests and benchmarks.

It shares no conversion or transport code with the product: it is the other side of the wire.

    from ksp_pipeline.simulator import Chain, Provider, faults, rewrites

    chain = Chain(seed=1, first_slot=100, tip=120, skipped={105}, transactions_per_block=10)
    chain.edit(101, lambda block: block.update(blockTime=None))  # the truth, for every provider

    with Provider(chain, latency=0.01) as provider:  # `Node` lists the settings
        provider.script("getBlock", faults.RpcError(-32007), on=[102], times=2)
        provider.script("grpc-slot", faults.Omit(), on=[122])  # `faults` lists the targets
        rule = provider.rewrite(rewrites.log_limit(500), on=range(110, 115))
        ...  # read provider.url, provider.ws_url or provider.grpc_url
        rule.cancel()
        provider.wait_for_subscribers()
        chain.advance(5)  # the streams follow
        assert provider.calls("getBlock")[0].params[0] == 100

`FileChain(paths)` serves captured blocks. `python -m ksp_pipeline.simulator` runs the demo's
cluster, or serves a folder of block files, as a process of its own.
"""

from ksp_pipeline.simulator import accounts, faults, rewrites
from ksp_pipeline.simulator.chain import Chain, FileChain
from ksp_pipeline.simulator.ledger import GENESIS_HASH, Ledger
from ksp_pipeline.simulator.provider import Provider
from ksp_pipeline.simulator.shapes import account_keys, is_vote, signature

__all__ = [
    "GENESIS_HASH",
    "Chain",
    "FileChain",
    "Ledger",
    "Provider",
    "account_keys",
    "accounts",
    "faults",
    "is_vote",
    "rewrites",
    "signature",
]
