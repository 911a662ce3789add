"""Pairwise masks (Bonawitz et al., CCS 2017): of two sites, one adds what the other subtracts."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from numpy.typing import NDArray

from fednas.privacy.fixed_point import CHUNK, WORD, Layout, Words

_ZEROS = memoryview(bytes(CHUNK * WORD.itemsize))


class Pair:
    """What a site shares with one peer: a key for AES-CTR, and one for each round's nonce."""

    SECRET_BYTES = 48

    def __init__(self, secret: bytes, *, adds: bool) -> None:
        self._nonces, self._apply = HMAC(secret[16:], SHA256()), np.add if adds else np.subtract
        self._stream = Cipher(algorithms.AES128(secret[:16]), modes.CTR(bytes(16))).encryptor()

    def begin(self, digest: bytes) -> None:
        """The nonce is secret, so no one can choose two rounds whose streams overlap."""
        nonce = self._nonces.copy()
        nonce.update(digest)
        self._stream.reset_nonce(nonce.finalize()[:16])

    def cover(self, words: Words, pad: Words, pad_bytes: memoryview) -> None:
        """Put the next part of the round's mask on `words`, by way of a scratch pad."""
        self._stream.update_into(_ZEROS[: len(pad_bytes)], pad_bytes)
        self._apply(words, pad, words)


def mask(
    values: NDArray[np.floating[Any]], layout: Layout, pairs: Sequence[Pair], digest: bytes
) -> bytes:
    """Encode `values`, under one mask for each pair.

    `digest` names the round, and must never come twice with the same pairs.
    """
    masked = io.BytesIO(bytes(layout.words * WORD.itemsize))  # becomes bytes without a copy
    words = np.frombuffer(masked.getbuffer(), WORD)
    layout.encode(values, out=words)
    _cover(words, pairs, digest)
    del words  # or its view would force that copy
    return masked.getvalue()


def _cover(words: Words, pairs: Sequence[Pair], digest: bytes) -> None:
    for pair in pairs:
        pair.begin(digest)
    for start in range(0, len(words), CHUNK):
        chunk = words[start : start + CHUNK]
        pad = np.empty_like(chunk)
        pad_bytes = pad.data.cast("B")
        for pair in pairs:
            pair.cover(chunk, pad, pad_bytes)


class Tally:
    """The coordinator's running sum of masked words."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._words = layout, np.zeros(layout.words, WORD)
        self.nbytes = self._words.nbytes  # of each reply

    def add(self, words: bytes) -> None:
        if len(words) != self.nbytes:
            raise ValueError("the reply has the wrong length")
        self._words += np.frombuffer(words, WORD)

    def open(self) -> NDArray[np.float64]:
        """The sum. Raises ValueError if the masks did not cancel or a word was changed."""
        return self.layout.decode(self._words)
