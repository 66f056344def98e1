"""Encrypts what has to lie on disk and may hold a secret, such as a script's pickled factories.

The standard library has no cipher, so the key stream is SHAKE-256 of the key and a nonce.
"""

import hashlib
import os

_VARIABLE = "VECBENCH_SEALING_SECRET"
_NONCE_BYTES, _CHECK = 16, b"vecbench"


def new_key() -> str:
    return os.urandom(32).hex()


def command_key() -> str:
    """It is never written down. The processes that start after this call inherit it."""
    return os.environ.setdefault(_VARIABLE, new_key())


def _xor(content: bytes, key: str, nonce: bytes) -> bytes:
    stream = hashlib.shake_256(key.encode() + nonce).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(stream)).to_bytes(len(content))


def seal(content: bytes, key: str | None = None) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _xor(_CHECK + content, key or command_key(), nonce)


def unseal(sealed: bytes, key: str | None = None) -> bytes:
    """Raises `ValueError` if it was sealed with another key."""
    content = _xor(sealed[_NONCE_BYTES:], key or command_key(), sealed[:_NONCE_BYTES])
    if not content.startswith(_CHECK):
        raise ValueError("it was sealed with another key")
    return content.removeprefix(_CHECK)
