"""A site's part in secure sums, with every check that it makes before anything leaves."""

import struct
from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fednas.privacy.fixed_point import WORD, Layout, TooWide
from fednas.privacy.masking import Pair, mask
from fednas.privacy.protocol import MOST_BYTES, Greeting, Round, Share, Terms, label, sha256
from fednas.privacy.refusal import Code, Refusal

Answer = Callable[[bytes], NDArray[np.floating[Any]]]


class Member:
    """Its key for masks lives and dies with this object, so no restart can repeat a mask."""

    def __init__(self, terms: Terms, identity: Ed25519PrivateKey, answer: Answer) -> None:
        self.terms = terms
        self._site = terms.identities.index(identity.public_key().public_bytes_raw())
        self._answer = answer
        self._key = X25519PrivateKey.generate()
        self._offer = terms.sign(self._key.public_key(), identity)
        self._counter = 0
        self._cohort: bytes | None = None
        self._pairs: list[Pair] = []
        self._sites = 0

    def greet(self) -> Greeting:
        return Greeting(offer=self._offer, counter=self._counter)

    def contribute(self, round_: Round) -> Share:
        """This site's masked answer. Raises Refusal."""
        if round_.counter <= self._counter:
            raise Refusal(Code.STALE)
        if round_.cohort != self._cohort:
            self._pair(round_.cohort)
        self._admit(round_)
        values = self._answer(round_.request)
        if values.shape != (round_.size,) or round_.coarse > round_.size:
            raise Refusal(Code.REQUEST) from ValueError(
                f"{round_.size} values were asked for, and the answer has {values.shape}"
            )
        digest = round_.digest(self.terms)
        self._counter = round_.counter
        try:
            words = mask(
                values, Layout(round_.size, self._sites, round_.coarse), self._pairs, digest
            )
        except TooWide:
            raise Refusal(Code.WIDE) from None
        except OverflowError as error:
            raise Refusal(Code.RANGE) from error
        return Share(digest=digest, words=words)

    def _admit(self, round_: Round) -> None:
        """A last check, on a round whose counter and keys are sound."""

    def _pair(self, cohort: bytes) -> None:
        offers = self.terms.unpack(cohort)
        if offers.get(self._site) != self._offer:
            raise Refusal(Code.STALE)
        is_own_group = list(offers) == list(self.terms.group_of(self._site))
        if len(offers) < self.terms.min_sites and not is_own_group:
            raise Refusal(Code.TOO_FEW)
        context = label("pair") + self.terms.study + sha256(cohort)
        pairs = []
        for peer in self.terms.peers(self._site, list(offers)):
            shared = self._key.exchange(self.terms.verify(offers[peer], peer))
            pair = struct.pack("<II", *sorted((self._site, peer)))
            secret = HKDF(SHA256(), Pair.SECRET_BYTES, None, context + pair).derive(shared)
            pairs.append(Pair(secret, adds=self._site < peer))
        self._cohort, self._pairs, self._sites = cohort, pairs, len(offers)


class RemoteMember(Member):
    """A member behind a real network, where replies get lost and other sites drop out.

    `answered` maps each request's hash to the sites that it was summed over.
    """

    def __init__(
        self,
        terms: Terms,
        identity: Ed25519PrivateKey,
        answer: Answer,
        answered: MutableMapping[bytes, tuple[str, ...]],
    ) -> None:
        super().__init__(terms, identity, answer)
        self._answered = answered
        self._last: Share | None = None

    def contribute(self, round_: Round) -> Share:
        if self._last is None or self._last.digest != round_.digest(self.terms):
            self._last = super().contribute(round_)
        return self._last

    def _admit(self, round_: Round) -> None:
        if round_.size * WORD.itemsize > MOST_BYTES:
            raise Refusal(Code.REQUEST)
        # Two sums of one request would differ by exactly the answer of the site left out.
        names = self.terms.present(round_.cohort)
        if self._answered.setdefault(sha256(round_.request), names) != names:
            raise Refusal(Code.REPEATED)
