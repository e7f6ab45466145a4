"""Signed transactions with the size and shape of mainnet's. Nothing is executed."""

import struct
from base64 import b64encode
from decimal import Decimal
from functools import cache
from hashlib import sha256
from random import Random
from typing import Any

from solders.hash import Hash
from solders.instruction import CompiledInstruction
from solders.keypair import Keypair
from solders.message import (
    Message,
    MessageAddressTableLookup,
    MessageHeader,
    MessageV0,
    MessageV1,
    TransactionConfig,
)
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from ksp_pipeline.simulator import accounts
from ksp_pipeline.simulator.shapes import Json

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
BASE_FEE = 5000
TOWER_SYNC = 14
FAILURE_SHARE = 0.2
ERRORS: tuple[Json, ...] = (
    {"InstructionError": [1, {"Custom": 6001}]},
    {"InstructionError": [1, {"Custom": 0}]},
    {"InstructionError": [1, "ProgramFailedToComplete"]},
    {"InstructionError": [1, "InvalidAccountData"]},
    {"InsufficientFundsForRent": {"account_index": 1}},
)

_key = cache(Pubkey.from_string)


def transaction(rng: Random, slot: int, blockhash: str, vote_share: float) -> Json:
    recent = Hash.from_string(blockhash)
    if rng.random() < vote_share:
        return _vote(rng, slot, recent)
    return _transfer(rng, recent) if rng.random() < 0.1 else _swap(rng, recent)


@cache
def _keypair(name: str) -> Keypair:
    return Keypair.from_seed(sha256(name.encode()).digest())


def _vote(rng: Random, slot: int, recent: Hash) -> Json:
    validator = f"validator {rng.randrange(100)}"
    lockouts = b"".join(bytes([1, confirmations]) for confirmations in range(31, 0, -1))
    data = struct.pack("<IQB", TOWER_SYNC, max(slot - 32, 0), 31) + lockouts + rng.randbytes(32)
    data += struct.pack("<Bq", 1, slot) + rng.randbytes(32)
    vote_account = accounts.named(f"votes of {validator}")
    instruction = CompiledInstruction(2, data, bytes([1, 0]))
    return _native(rng, recent, validator, vote_account, accounts.VOTE_PROGRAM, instruction, 2100)


def _transfer(rng: Random, recent: Hash) -> Json:
    data = struct.pack("<IQ", 2, rng.randrange(1, 10**9))
    instruction = CompiledInstruction(2, data, bytes([0, 1]))
    payer, payee = f"payer {rng.randrange(100)}", str(Pubkey(rng.randbytes(32)))
    return _native(rng, recent, payer, payee, accounts.SYSTEM_PROGRAM, instruction, 150)


def _native(
    rng: Random,
    recent: Hash,
    payer: str,
    account: str,
    program: str,
    instruction: CompiledInstruction,
    units: int,
) -> Json:
    signer = _keypair(payer)
    keys = [signer.pubkey(), Pubkey.from_string(account), _key(program)]
    message = Message.new_with_compiled_instructions(1, 0, 1, keys, recent, [instruction])
    meta = _meta(rng, len(keys), BASE_FEE, units, None)
    meta["logMessages"] = [f"Program {program} invoke [1]", f"Program {program} success"]
    return _signed(message, [signer], meta, "legacy")


def _swap(rng: Random, recent: Hash) -> Json:
    version = rng.choices(["legacy", 0, 1], [3, 6, 1])[0]
    signers = [_keypair(f"payer {n}") for n in rng.sample(range(100), rng.choice([1, 1, 1, 2]))]
    program = rng.choice(accounts.PROGRAMS)
    static, writable, readonly = _swap_accounts(rng, lookup=version == 0 and rng.random() < 0.8)
    keys = [signer.pubkey() for signer in signers]
    keys += map(_key, [*static, accounts.COMPUTE_BUDGET_PROGRAM, accounts.TOKEN_PROGRAM, program])
    count = len(keys) + len(writable) + len(readonly)

    header = MessageHeader(len(signers), 0, 3)
    limit, priority_fee = rng.randrange(400_000, 1_400_000), rng.randrange(100_000)
    instructions = [
        CompiledInstruction(len(keys) - 3, struct.pack("<BI", 2, limit), b""),
        CompiledInstruction(
            len(keys) - 1, rng.randbytes(40), bytes(rng.choices(range(count), k=count))
        ),
    ]
    message: Message | MessageV0 | MessageV1
    if version == "legacy":
        message = Message.new_with_compiled_instructions(
            len(signers), 0, 3, keys, recent, instructions
        )
    elif version == 0:
        places = bytes(rng.sample(range(256), len(writable) + len(readonly)))
        table = _key(accounts.named(f"table {rng.randrange(20)}"))
        lookup = MessageAddressTableLookup(table, places[: len(writable)], places[len(writable) :])
        message = MessageV0(header, keys, recent, instructions, [lookup] if places else [])
    else:
        config = TransactionConfig(priority_fee=priority_fee, compute_unit_limit=limit)
        message = MessageV1(header, config, recent, keys, instructions)

    error = rng.choice(ERRORS) if rng.random() < FAILURE_SHARE else None
    fee = BASE_FEE * len(signers) + priority_fee
    meta = _meta(rng, count, fee, rng.randrange(100_000, 300_000), error)
    meta["loadedAddresses"] = {"writable": writable, "readonly": readonly}
    _add_calls(rng, meta, program, token_program_index=len(keys) - 2, limit=limit)
    _add_token_balances(rng, meta, range(len(signers), len(keys) - 3))
    return _signed(message, signers, meta, version)


def _swap_accounts(rng: Random, lookup: bool) -> tuple[list[str], list[str], list[str]]:
    """Static keys, loaded writable addresses and loaded read-only ones."""
    static, *loaded = (rng.sample(accounts.POOL[n::3], rng.randint(5, 10)) for n in range(3))
    writable, readonly = loaded if lookup else ([], [])
    if rng.random() < 0.5:
        (writable if lookup else static).append(accounts.BUSY)
    if rng.random() < 0.05:
        static.append(accounts.RARE)
    if lookup and rng.random() < 0.5:
        readonly.append(accounts.LOADED_ONLY)
    return static, writable, readonly


def _meta(rng: Random, account_count: int, fee: int, units: int, error: Json | None) -> Json:
    before = [rng.randrange(10**9, 10**12)]
    before += [rng.choice([2039280, rng.randrange(10**11)]) for _ in range(account_count - 1)]
    return {
        "err": error,
        "status": {"Err": error} if error else {"Ok": None},
        "fee": fee,
        "preBalances": before,
        "postBalances": [before[0] - fee, *before[1:]],
        "innerInstructions": [],
        "logMessages": [],
        "preTokenBalances": [],
        "postTokenBalances": [],
        "rewards": [],
        "loadedAddresses": {"writable": [], "readonly": []},
        "computeUnitsConsumed": units,
        "costUnits": units + 1328,
    }


def _add_calls(rng: Random, meta: Json, program: str, token_program_index: int, limit: int) -> None:
    """The inner instructions, the logs that tell of them, and the return data."""
    budget, token = accounts.COMPUTE_BUDGET_PROGRAM, accounts.TOKEN_PROGRAM
    logs = [f"Program {budget} invoke [1]", f"Program {budget} success"]
    logs += [f"Program {program} invoke [1]", "Program log: Instruction: Swap"]
    inner = []
    for call in range(rng.randint(2, 12)):
        # Any base58 text is some instruction's data.
        data = "".join(rng.choices(BASE58, k=rng.choice([12, 12, 14, 150])))
        inner.append(
            {
                "programIdIndex": token_program_index,
                "accounts": rng.sample(range(len(meta["preBalances"])), 4),
                "data": data,
                "stackHeight": 2,
            }
        )
        logs += [
            f"Program {token} invoke [2]",
            "Program log: Instruction: Transfer",
            f"Program {token} consumed 4645 of {limit - 9000 * call} compute units",
            f"Program {token} success",
        ]
    logs.append(f"Program data: {b64encode(rng.randbytes(120)).decode()}")
    logs.append(f'Program log: route "{rng.randrange(100)}" → done')
    used = meta["computeUnitsConsumed"]
    logs.append(f"Program {program} consumed {used} of {limit} compute units")
    if not meta["err"] and rng.random() < 0.3:
        returned = b64encode(rng.randbytes(8)).decode()
        meta["returnData"] = {"programId": program, "data": [returned, "base64"]}
        logs.append(f"Program return: {program} {returned}")
    failed = "InstructionError" in (meta["err"] or ())
    logs.append(f"Program {program} {'failed: program error' if failed else 'success'}")
    meta["logMessages"] = logs
    meta["innerInstructions"] = [{"index": 1, "instructions": inner}]


def _add_token_balances(rng: Random, meta: Json, indexes: range) -> None:
    for index in sorted(rng.sample(indexes, rng.randint(3, 5))):
        mint, decimals = rng.choice(accounts.MINTS)
        owner = rng.choice(accounts.POOL)
        amount = 0
        for side in ("preTokenBalances", "postTokenBalances"):
            if side == "preTokenBalances" or not meta["err"]:
                # Every magnitude, so that doubles come in each of their printed forms.
                amount = rng.randrange(10 ** rng.randrange(19))
            exact = Decimal(amount).scaleb(-decimals).normalize()
            meta[side].append(
                {
                    "accountIndex": index,
                    "mint": mint,
                    "uiTokenAmount": {
                        "uiAmount": float(amount) / float(10**decimals) or None,
                        "decimals": decimals,
                        "amount": str(amount),
                        "uiAmountString": f"{exact:f}",
                    },
                    "owner": owner,
                    "programId": accounts.TOKEN_PROGRAM,
                }
            )


def _signed(message: Any, signers: list[Keypair], meta: Json, version: object) -> Json:
    wire = bytes(VersionedTransaction(message, signers))
    return {"transaction": [b64encode(wire).decode(), "base64"], "meta": meta, "version": version}
