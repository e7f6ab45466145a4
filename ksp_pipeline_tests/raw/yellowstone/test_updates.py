import base64
import io
import math
import random
from collections import Counter

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from solders.hash import Hash
from solders.keypair import Keypair
from solders.message import MessageV1, TransactionConfig
from solders.pubkey import Pubkey
from solders.system_program import transfer
from solders.transaction import VersionedTransaction

from ksp_pipeline.errors import BadData, Unconvertible
from ksp_pipeline.raw import jsontext
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeUpdate
from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeUpdateTransactionInfo as Info
from ksp_pipeline.raw.yellowstone.updates import (
    convert,
    identify,
    peek,
    unpack_block,
    unpack_transaction,
)
from ksp_pipeline_tests.captures import DATA, needs_captures, read
from ksp_pipeline_tests.peers import needs_peers, run_node
from ksp_pipeline_tests.raw.yellowstone.test_bincode import EVERY_ERROR

KEY = bytes(range(32))
HASHES = {"blockhash": str(Hash(KEY)), "parent_blockhash": str(Hash(bytes(32)))}
NEWER_FIELD = b"\xf8\x07\x01"
CONFIG = {
    "priority_fee": 2**64 - 1,
    "compute_unit_limit": 0,
    "loaded_accounts_data_size_limit": 65536,
    "heap_size": 32768,
}
META = {
    "fee": 2**64 - 1,
    "pre_balances": [2**53 + 1, 0, 1],
    "log_messages": ["\0\x1b é"],
    "inner_instructions": [
        {"index": 1, "instructions": [{"data": b"\0\0\1", "stack_height": 0}, {"data": b"\0"}, {}]},
        {"instructions": [{"data": bytes(range(256)), "accounts": b"\1\xff", "stack_height": 2}]},
    ],
    "pre_token_balances": [
        {"mint": "m", "owner": "o", "program_id": "p", "ui_token_amount": amount}
        for amount in (
            {"amount": "1", "ui_amount": value, "ui_amount_string": "1"}
            for value in (0, 1e-16, 2**-52, 3e-16, 1e-5, 1.0, 1e16, -1.5, math.inf, math.nan)
        )
    ],
    "post_token_balances": [
        {"account_index": 255, "ui_token_amount": {"amount": amount, "decimals": decimals}}
        for amount, decimals in [
            ("0", 0),
            ("100", 0),
            ("0", 6),
            ("1500", 3),
            ("1000", 2),
            ("7", 30),
        ]
    ],
    "rewards": [
        {"pubkey": "p", "lamports": -5, "reward_type": 0},
        *({"reward_type": n, "commission": "0", "commission_bps": "750"} for n in range(1, 6)),
    ],
    "loaded_readonly_addresses": [bytes(32), KEY],
    "return_data": {"program_id": KEY, "data": b"\1"},
    "compute_units_consumed": 0,
    "cost_units": 0,
}


def v1(config=CONFIG, meta=META):
    """A V1 transaction as solders signs it, and its transaction info."""
    payer = Keypair.from_seed(KEY)
    payment = transfer({"from_pubkey": payer.pubkey(), "to_pubkey": Pubkey(KEY), "lamports": 1})
    message = MessageV1.try_compile(
        payer.pubkey(), [payment, payment], Hash(KEY), TransactionConfig(**config)
    )
    signed = VersionedTransaction(message, [payer])
    fields = {
        "header": {"num_required_signatures": 1, "num_readonly_unsigned_accounts": 1},
        "account_keys": map(bytes, message.account_keys),
        "recent_blockhash": KEY,
        "instructions": [
            {"program_id_index": it.program_id_index, "accounts": it.accounts, "data": it.data}
            for it in message.instructions
        ],
        "versioned": True,
        "config": config,
    }
    signature = bytes(signed.signatures[0])
    transaction = {"signatures": [signature], "message": fields}
    return bytes(signed), Info(signature=signature, transaction=transaction, meta=meta, index=3)


def assert_triton_agrees(infos):
    texts = run_node(
        """const { txEncode } = require("@triton-one/yellowstone-grpc");
        return given.map((hex) => txEncode.encode_raw(Buffer.from(hex, "hex"), 1, 1, true));""",
        [info.hex() for info in infos],
    )
    for info, text in zip(infos, texts, strict=True):
        entry, index = convert(info)
        expected = canonicalize(jsontext.loads(text.encode()), index)
        assert canonicalize(entry, index).payload == expected.payload


def fields(data, number):
    return [it.data for it in UnknownFieldSet(Empty.FromString(data)) if it.field_number == number]


@needs_captures
@needs_peers
def test_real_protobuf_converts_as_triton_converts_it():
    update = read(DATA / "protobuf/dP4TfbypYZoT.SubscribeUpdateTransaction.pb")
    infos = fields(update, 1)
    (block,) = fields(read(DATA / "protobuf/133447493.firehose.dbin.zst")[14:], 8)
    for index, pair in enumerate(fields(block, 4)):
        info = Info(index=index)
        info.transaction.ParseFromString(*fields(pair, 1))
        info.meta.ParseFromString(*fields(pair, 2))
        info.signature = info.transaction.signatures[0]
        infos.append(info.SerializeToString())
    assert len(infos) == 2843
    assert_triton_agrees(infos)


@needs_peers
def test_v1_every_error_and_the_edges_of_meta_convert_as_triton_converts_them():
    metas = [
        META,
        {},
        META | {"inner_instructions_none": True, "log_messages_none": True},
        META | {"return_data_none": True},
        *({"err": {"err": error}} for error in EVERY_ERROR),
    ]
    assert_triton_agrees([v1(meta=meta)[1].SerializeToString() for meta in metas])


@pytest.mark.parametrize("mask", range(16))
def test_v1_is_rebuilt_as_it_was_signed(mask):
    signed, info = v1({k: v for bit, (k, v) in enumerate(CONFIG.items()) if mask >> bit & 1})
    entry, index = convert(info.SerializeToString())
    assert (base64.b64decode(entry["transaction"][0]), entry["version"], index) == (signed, 1, 3)


UNCONVERTIBLE = {
    "v1 that looks like v0": lambda it: it.transaction.message.ClearField("config"),
    "message field": lambda it: it.transaction.message.MergeFromString(NEWER_FIELD),
    "config field": lambda it: it.transaction.message.config.MergeFromString(NEWER_FIELD),
    "meta field": lambda it: it.meta.MergeFromString(NEWER_FIELD),
    "deep field": lambda it: it.meta.pre_token_balances[3].MergeFromString(NEWER_FIELD),
    "reward type": lambda it: it.meta.rewards.add(reward_type=6),
    "error variant": lambda it: setattr(it.meta.err, "err", b"\x63\0\0\0"),
}
MALFORMED = {
    "other identity": lambda it: setattr(it, "signature", bytes(64)),
    "index": lambda it: setattr(it, "index", 2**32),
    "no meta": lambda it: it.ClearField("meta"),
    "no transaction": lambda it: it.ClearField("transaction"),
    "extra signature": lambda it: it.transaction.signatures.append(bytes(64)),
    "keys": lambda it: it.transaction.message.account_keys.extend([bytes(31), bytes(33)]),
    "hash": lambda it: it.transaction.message.ClearField("recent_blockhash"),
    "header": lambda it: setattr(
        it.transaction.message.header, "num_readonly_signed_accounts", 256
    ),
    "program": lambda it: it.transaction.message.instructions.add(program_id_index=256),
    "lookup on v1": lambda it: it.transaction.message.address_table_lookups.add(account_key=KEY),
    "loaded address": lambda it: it.meta.loaded_writable_addresses.append(bytes(31)),
    "commission": lambda it: it.meta.rewards.add(commission="256"),
    "decimals": lambda it: it.meta.pre_token_balances.add(ui_token_amount={"decimals": 2**31}),
}


@pytest.mark.parametrize("case", UNCONVERTIBLE | MALFORMED)
def test_what_http_must_fetch_is_told_from_what_is_malformed(case):
    _, info = v1()
    (UNCONVERTIBLE | MALFORMED)[case](info)
    with pytest.raises(BadData) as caught:
        convert(info.SerializeToString())
    assert caught.type is (Unconvertible if case in UNCONVERTIBLE else BadData)
    if case in UNCONVERTIBLE:
        assert identify(info.SerializeToString()) == (3, info.signature, False)


def test_a_newer_field_beside_the_transaction_and_its_meta_changes_nothing():
    info = v1()[1].SerializeToString()
    assert convert(info + NEWER_FIELD) == convert(info)


def test_peek():
    _, info = v1()
    member = (3, info.signature, False)
    status = {"slot": 9, "index": 3, "signature": info.signature}
    for body, expected in [
        ({"transaction": {"slot": 9, "transaction": info}}, (9, member)),
        ({"transaction_status": status}, (9, member)),
        ({"block": {"slot": 9, "transactions": [info]}}, (9, None)),
        ({"block_meta": {"slot": 0}}, (0, None)),
        ({"ping": {}}, (None, None)),
        ({"pong": {"id": 1}}, (None, None)),
    ]:
        assert peek(SubscribeUpdate(**body).SerializeToString()) == (*body, *expected)
    assert peek(NEWER_FIELD) == ("unknown", None, None)


@pytest.mark.parametrize("kind", ["block", "block_meta"])
def test_a_header_is_printed_as_get_block_prints_it(kind):
    def unpack(**more):
        body = HASHES | {"slot": 9, "parent_slot": 7, "executed_transaction_count": 4} | more
        return unpack_block(SubscribeUpdate(**{kind: body}).SerializeToString())

    bare = {"blockhash": str(Hash(KEY)), "previousBlockhash": "1" * 32, "parentSlot": 7}
    assert unpack() == (9, bare | {"blockTime": None, "blockHeight": None}, 4, [], None)
    assert unpack(block_time={}, block_height={}, rewards={"num_partitions": {}}).header == bare | {
        "blockTime": 0,
        "blockHeight": 0,
        "rewards": [],
        "numRewardPartitions": 0,
    }
    with pytest.raises(Unconvertible):
        unpack(rewards={"rewards": [{"reward_type": 6}]})


@needs_captures
def test_the_block_metas_of_a_real_stream_chain():
    stream = io.BytesIO(read(DATA / "protobuf/slots-and-block-meta.stream.zst"))
    hashes, links = {}, 0
    while size := stream.read(4):
        frame = stream.read(int.from_bytes(size))
        if (update := peek(frame)).kind == "block_meta":
            header = unpack_block(frame).header
            hashes[update.slot] = header["blockhash"]
            if header["parentSlot"] in hashes:
                assert hashes[header["parentSlot"]] == header["previousBlockhash"]
                links += 1
    assert links > 0.9 * len(hashes) > 0


def test_only_bad_data_escapes():
    infos = [v1()[1] for _ in range(3)]
    for info in infos[1:]:
        info.transaction.message.ClearField("config")
    infos[1].transaction.message.versioned = False
    infos[2].transaction.message.address_table_lookups.add(account_key=KEY, writable_indexes=b"\1")
    infos[2].meta.err.err = EVERY_ERROR[-1]
    block = HASHES | {"rewards": {"rewards": META["rewards"]}, "transactions": infos[:1]}
    updates = [{"block": block}, *({"transaction": {"transaction": info}} for info in infos)]
    frames = [SubscribeUpdate(**update).SerializeToString() for update in updates]

    chance, outcomes = random.Random(1), Counter()
    for _ in range(10_000):
        data = bytearray(chance.choice(frames))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        frame = bytes(data)
        try:
            is_block = peek(frame).kind == "block"
            for info in (
                unpack_block(frame).transactions if is_block else [unpack_transaction(frame)]
            ):
                canonicalize(*convert(info))
            outcomes[None] += 1
        except BadData as error:
            outcomes[type(error)] += 1
    assert min(outcomes[key] for key in (None, BadData, Unconvertible)) > 100
