"""Base58 for data of any length. solders prints keys and signatures."""

import gmpy2

_GMP_TO_BASE58 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuv",
    b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz",
)


def to_base58(data: bytes) -> str:
    number = data.lstrip(b"\0")
    digits: str = gmpy2.mpz.from_bytes(number).digits(58) if number else ""
    return "1" * (len(data) - len(number)) + digits.encode().translate(_GMP_TO_BASE58).decode()
