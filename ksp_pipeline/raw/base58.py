"""Base58 for data of any length. solders prints keys and signatures."""

import gmpy2

_ALPHABET = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_GMP_DIGITS = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuv"
_FROM_GMP = bytes.maketrans(_GMP_DIGITS, _ALPHABET)
_TO_GMP = bytes.maketrans(_ALPHABET, _GMP_DIGITS)


def to_base58(data: bytes) -> str:
    number = data.lstrip(b"\0")
    digits: str = gmpy2.mpz.from_bytes(number).digits(58) if number else ""
    return "1" * (len(data) - len(number)) + digits.encode().translate(_FROM_GMP).decode()


def from_base58(text: str) -> bytes:
    """Raises ValueError for a character outside the alphabet."""
    digits = text.encode()
    if digits.translate(None, _ALPHABET):
        raise ValueError
    rest = digits.lstrip(b"1")
    number = int(gmpy2.mpz(rest.translate(_TO_GMP), 58)) if rest else 0
    return number.to_bytes(len(digits) - len(rest) + (number.bit_length() + 7) // 8)
