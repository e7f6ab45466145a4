"""RAW v1 the slow way, from its definition and with none of the product's code."""

from decimal import Decimal

ESCAPES = {
    '"': '\\"',
    "\\": "\\\\",
    "\b": "\\b",
    "\f": "\\f",
    "\n": "\\n",
    "\r": "\\r",
    "\t": "\\t",
}


def canonical_bytes(entry, index=None):
    fields = dict(entry) if index is None else {**entry, "transactionIndex": index}
    order = ("transaction", "meta", "version", "transactionIndex")
    return print_object((key, fields[key]) for key in order if key in fields).encode()


def block_bytes(block):
    return [canonical_bytes(entry, index) for index, entry in enumerate(block["transactions"])]


def print_object(pairs):
    return "{" + ",".join(f"{print_value(key)}:{print_value(value)}" for key, value in pairs) + "}"


def print_value(value):
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float():
            return print_double(value)
        case str():
            escaped = (ESCAPES.get(c) or (f"\\u{ord(c):04x}" if c < " " else c) for c in value)
            return '"' + "".join(escaped) + '"'
        case list():
            return "[" + ",".join(map(print_value, value)) + "]"
    return print_object(sorted(value.items(), key=lambda pair: pair[0].encode()))


def print_double(value):
    shortest = Decimal(repr(value)).normalize()
    exponent = shortest.adjusted()
    if -5 <= exponent <= 15:
        plain = f"{shortest:f}"
        return plain if "." in plain else plain + ".0"
    sign, (first, *rest), _ = shortest.as_tuple()
    fraction = "." + "".join(map(str, rest)) if rest else ""
    return f"{'-' * sign}{first}{fraction}e{exponent:+d}"
