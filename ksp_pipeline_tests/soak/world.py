"""One true chain, the providers that serve it, and all that can go wrong with them."""

from collections import defaultdict
from contextlib import ExitStack

import orjson

from ksp_pipeline.simulator import Chain, Provider, faults, rewrites

FIRST = 1_000
SECRET = "hunter2"
UNRELIABLE = ("alpha", "beta", "gamma")
HONEST = "honest"
"""Never at fault, and not asked until the faults have stopped."""

_LOG_LIMIT = 500
"""The only one, so that the oracle need not rank one truncation against another."""
_REFUSALS = (
    faults.CutOff(),
    faults.Drop(),
    faults.HTML,
    faults.Http(502),
    faults.RpcError(-32005),
    faults.RpcError(-32603),
)
_STREAM_FAULTS = (faults.Omit(), faults.Twice(), faults.CutOff(), faults.Drop(), faults.Stall(0.5))


class Recorder(Provider):
    """Remembers every copy of a block that it answered from."""

    def __post_init__(self):
        super().__post_init__()
        self.copies = defaultdict(set)

    def block(self, slot):
        block = super().block(slot)
        self.copies[slot].add(orjson.dumps(block))
        return block


class World(ExitStack):
    def __init__(self, seed):
        super().__init__()
        self.chain = Chain(
            seed, first_slot=FIRST, tip=FIRST + 29, skip_rate=0.15, transactions_per_block=3
        )
        self.providers = {
            name: self.enter_context(Recorder(self.chain)) for name in (*UNRELIABLE, HONEST)
        }

    def url(self, name, attribute="url"):
        return f"{getattr(self.providers[name], attribute)}/?key={SECRET}"

    def trouble(self, rng):
        name, trouble = rng.choice(UNRELIABLE), rng.choice(TROUBLES)
        # They may reach past the tip, where the live worker will meet them.
        first = rng.randint(FIRST, self.chain.tip)
        slots = range(first, first + rng.randint(4, 40))
        trouble(self.providers[name], slots, rng)
        return f"{name} {trouble.__name__} ({slots.start}..{slots.stop - 1})"

    def mend(self, name):
        provider = self.providers[name]
        provider.heal()
        provider.up()
        provider.lag, provider.rate_limit, provider.unlisted = 0, None, ()


def denies_blocks(provider, slots, rng):
    denied = set(rng.sample(slots, (len(slots) + 1) // 2))
    lie = rng.choice([faults.RpcError(-32007)] * 3 + [faults.RpcError(-32009), faults.NULL])
    provider.script("getBlock", lie, on=denied)
    if rng.random() < 0.3:
        provider.unlisted = denied


def changes_fees(provider, slots, rng):
    provider.rewrite(rewrites.changed_fee(rng.randint(1, 2), rewrites.one_in(3)), on=slots)


def drops_transactions(provider, slots, rng):
    provider.rewrite(rewrites.too_few_transactions(at=rng.choice([0, None])), on=slots[:3])


def links_past_a_block(provider, slots, rng):
    """It hides a block, and gives the next one that block's parent."""
    chain = provider.chain
    child = next(chain.slots(max(slots.start, FIRST + 8), slots.start + 100))
    hidden = chain.block(child)["parentSlot"]
    provider.rewrite(lambda it: it.update(parentSlot=chain.block(hidden)["parentSlot"]), on=[child])
    provider.script("getBlock", faults.RpcError(-32007), on=[hidden])
    provider.unlisted = {hidden}


def truncates_logs(provider, slots, rng):
    def whole(transaction):
        return "Log truncated" not in (transaction["meta"]["logMessages"] or ())

    provider.rewrite(rewrites.log_limit(_LOG_LIMIT, whole), on=slots)


def forgets_a_field(provider, slots, rng):
    field = rng.choice(["logMessages", "innerInstructions", "costUnits", "blockTime"])
    provider.rewrite(rewrites.unrecorded(field), on=slots)


def stalls(provider, slots, rng):
    provider.script("getBlock", faults.Stall(rng.choice([0.2, 1.5])), on=slots, times=3)


def throttles(provider, slots, rng):
    if rng.random() < 0.7:
        provider.script("http", faults.Http(429), times=rng.randint(1, 3))
    else:
        provider.rate_limit = 60


def answers_badly(provider, slots, rng):
    provider.script("http", rng.choice(_REFUSALS), times=rng.randint(1, 5))


def disconnects(provider, slots, rng):
    rng.choice([provider.cut, provider.cut, provider.down])()


def lags(provider, slots, rng):
    provider.lag = rng.randint(1, 6)


def garbles_streams(provider, slots, rng):
    for target in ("ws-slot", "grpc-slot"):
        provider.script(target, rng.choice(_STREAM_FAULTS), times=rng.randint(1, 3))


LIES = (
    *(denies_blocks, changes_fees, truncates_logs, forgets_a_field) * 3,
    *(drops_transactions, links_past_a_block) * 2,
)
TROUBLES = (*LIES, stalls, throttles, answers_badly, disconnects, lags, garbles_streams)
