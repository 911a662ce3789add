"""Pairwise masks (Bonawitz et al., CCS 2017): of two sites, one adds what the other subtracts."""

import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from numpy.typing import NDArray

from fednas.privacy import fixed_point
from fednas.privacy.fixed_point import WORD, Words

_CHUNK = 1 << 15  # words that stay in the cache while every mask passes over them
_ZEROS = memoryview(bytes(_CHUNK * WORD.itemsize))
_WORTH_A_THREAD = 1 << 18  # words of masks
_SHA256 = SHA256()


class Pair:
    """What a site shares with one peer: a key for AES-CTR, and one for each round's nonce."""

    SECRET_BYTES = 48

    def __init__(self, secret: bytes, *, adds: bool) -> None:
        self._nonce_key, self._apply = secret[16:], np.add if adds else np.subtract
        self._stream = Cipher(algorithms.AES128(secret[:16]), modes.CTR(bytes(16))).encryptor()

    def begin(self, digest: bytes) -> None:
        """The nonce is secret, so no one can choose two rounds whose streams overlap."""
        self._stream.reset_nonce(HKDFExpand(_SHA256, 16, digest).derive(self._nonce_key))

    def cover(self, words: Words, pad: Words, pad_bytes: memoryview) -> None:
        """Put the next part of the round's mask on `words`, by way of a scratch pad."""
        self._stream.update_into(_ZEROS[: len(pad_bytes)], pad_bytes)
        self._apply(words, pad, words)


def mask(
    values: NDArray[np.floating[Any]], *, sites: int, pairs: Sequence[Pair], digest: bytes
) -> bytes:
    """Encode `values` and their checksum, under one mask for each pair.

    `digest` names the round, and must never come twice with the same pairs.
    """
    for pair in pairs:
        pair.begin(digest)
    masked = io.BytesIO(bytes((len(values) + 1) * WORD.itemsize))  # becomes bytes without a copy
    words = np.frombuffer(masked.getbuffer(), WORD)
    if len(words) * len(pairs) < _WORTH_A_THREAD:
        _cover(_encoded(values, sites, words), pairs)
    else:
        half, more = (len(pairs) + 1) // 2, np.zeros(len(words), WORD)
        with ThreadPoolExecutor(1) as helper:
            helping = helper.submit(_cover, _chunks(more), pairs[:half])
            _cover(_encoded(values, sites, words), pairs[half:])
        helping.result()
        words += more
    del words  # or its view would force a copy
    return masked.getvalue()


def _chunks(words: Words) -> Iterator[Words]:
    return (words[start : start + _CHUNK] for start in range(0, len(words), _CHUNK))


def _encoded(values: NDArray[np.floating[Any]], sites: int, words: Words) -> Iterator[Words]:
    """Fill `words` a chunk at a time, and yield each while it is in the cache."""
    checksum = np.zeros(1, WORD)
    for at, chunk in enumerate(_chunks(words)):
        part = values[at * _CHUNK : (at + 1) * _CHUNK]
        fixed_point.encode(part, sites, out=chunk[: len(part)])
        checksum += chunk.sum()
        if len(part) < len(chunk):
            chunk[-1:] = checksum
        yield chunk


def _cover(chunks: Iterable[Words], pairs: Sequence[Pair]) -> None:
    for chunk in chunks:
        pad = np.empty_like(chunk)
        pad_bytes = pad.data.cast("B")
        for pair in pairs:
            pair.cover(chunk, pad, pad_bytes)


class Tally:
    """The coordinator's running sum of masked words."""

    def __init__(self, size: int) -> None:
        self._words = np.zeros(size + 1, WORD)
        self.nbytes = self._words.nbytes  # of each reply

    def add(self, words: bytes) -> None:
        if len(words) != self.nbytes:
            raise ValueError("the reply has the wrong length")
        self._words += np.frombuffer(words, WORD)

    def open(self) -> NDArray[np.float64]:
        """The sum. Raises ValueError if the masks did not cancel or a word was changed."""
        if self._words[:-1].sum() != self._words[-1]:
            raise ValueError("the masks did not cancel")
        return fixed_point.decode(self._words[:-1])
