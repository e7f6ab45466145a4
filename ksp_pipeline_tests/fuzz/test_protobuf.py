"""Yellowstone's messages."""

from base64 import b64decode

from google.protobuf.descriptor import FieldDescriptor as Field

from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.delivery import make_block
from ksp_pipeline.raw.yellowstone import updates
from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeUpdate
from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeUpdateTransactionInfo as Info
from ksp_pipeline.simulator import protobuf
from ksp_pipeline_tests.fuzz.fuzzing import entries, fuzz, mutated
from ksp_pipeline_tests.fuzz.test_binary import as_solders_reads
from ksp_pipeline_tests.fuzz.test_json import BLOCK, SLOT
from ksp_pipeline_tests.reference import canonical_bytes

_TEXTS = ("", "0", "-1", "256", "1e3", "٣", "\0", "9" * 20, "9" * 5_000)
_EDGES = {
    Field.TYPE_BOOL: (False, True),
    Field.TYPE_ENUM: (0, 5, 6, -1),
    Field.TYPE_UINT32: (0, 1, 127, 128, 255, 256, 2**32 - 1),
    Field.TYPE_UINT64: (0, 2**32, 2**63, 2**64 - 1),
    Field.TYPE_INT64: (0, -(2**63), 2**63 - 1),
    Field.TYPE_INT32: (0, -1, 2**31 - 1),
    Field.TYPE_DOUBLE: (0.0, -0.0, 5e-324, 1e308, float("inf"), float("nan")),
    Field.TYPE_STRING: _TEXTS,
    Field.TYPE_BYTES: tuple(map(bytes, (0, 1, 4, 31, 32, 64, 128, 256, 4_097, 70_000))),
}


def change_a_field(rng, message):
    if not message.DESCRIPTOR.fields:
        return
    field = rng.choice(message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if rng.random() < 0.1:
        message.ClearField(field.name)
    elif field.type == Field.TYPE_MESSAGE:
        if field.is_repeated:
            value = rng.choice(value) if value and rng.random() < 0.8 else value.add()
        change_a_field(rng, value)
    elif field.is_repeated:
        value.extend([rng.choice(_EDGES[field.type])] * rng.choice([1, 1, 130]))
    else:
        setattr(message, field.name, rng.choice(_EDGES[field.type]))


def damaged(rng, message):
    if rng.random() < 0.4:
        return mutated(rng, message.SerializeToString())
    for _ in range(rng.randint(1, 4)):
        change_a_field(rng, message)
    return message.SerializeToString()


@fuzz(800)
def test_an_accepted_transaction_says_what_its_protobuf_said(rng):
    data = damaged(rng, protobuf.transaction_info(rng.choice(entries()), 3))
    entry, index = updates.convert(data)
    transaction, sent = canonicalize(entry, index), Info.FromString(data)
    assert transaction.payload == canonical_bytes(entry, index)
    assert (index, transaction.signature) == (sent.index, sent.signature)
    assert updates.identify(data)[:2] == (index, sent.signature)

    # The simulator encodes it again, with solders and none of the product's code.
    meta = protobuf._meta(entry["meta"])
    for name in ("fee", "pre_balances", "post_balances", "err", "cost_units"):
        assert getattr(meta, name) == getattr(sent.meta, name)
    for name in ("loaded_writable_addresses", "loaded_readonly_addresses"):
        assert getattr(meta, name) == getattr(sent.meta, name)
    for name in ("log_messages", "inner_instructions"):
        none = getattr(sent.meta, f"{name}_none")
        assert none or getattr(meta, name) == getattr(sent.meta, name)
    if parsed := as_solders_reads(b64decode(entry["transaction"][0])):
        again = protobuf._message(parsed.message, v1_config=True)
        again.versioned |= sent.transaction.message.versioned
        sent.transaction.message.versioned |= again.HasField("config")
        assert again == sent.transaction.message
        assert list(map(bytes, parsed.signatures)) == sent.transaction.signatures


@fuzz(2_500)
def test_an_accepted_header_says_what_its_protobuf_said(rng):
    header = protobuf.block_header(SLOT, BLOCK, 0)
    update = SubscribeUpdate(**{rng.choice(["block", "block_meta"]): header})
    if rng.random() < 0.5:
        change_a_field(rng, getattr(update, update.WhichOneof("update_oneof")))
        frame = update.SerializeToString()
    else:
        frame = damaged(rng, update)
    kind, slot, _ = updates.peek(frame)
    if kind in ("block", "block_meta"):
        unpacked = updates.unpack_block(frame)
        held = make_block(slot, unpacked.header, []).header
        outline = updates.outline(frame)
        assert (slot, *outline) == (unpacked.slot, held.blockhash, unpacked.transaction_count)
        assert held.blockhash.encode() in frame
        assert held.previous_blockhash.encode() in frame
