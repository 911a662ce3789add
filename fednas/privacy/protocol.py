"""What sites and coordinator agree on and tell each other, to make one secure sum."""

import functools
import hashlib
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from fednas.errors import UsageError
from fednas.privacy.refusal import Code, Refusal

VERSION = 1
MOST_BYTES = 255 << 20  # in a request to a real site, and in its answer
MOST_HTTP_BYTES = 256 << 20  # the same, with all that is wrapped around it

_SMALLEST_GROUP = 3
_KEY_BYTES = 32
_OFFER_BYTES = _KEY_BYTES + 64
_ABSENT = bytes(_OFFER_BYTES)


@functools.cache
def label(purpose: str) -> bytes:
    """A prefix that keeps a signature, hash or key from serving any other purpose."""
    return f"fednas secure sum {VERSION}: {purpose}\0".encode()


@functools.lru_cache(maxsize=2)  # simulated sites are all handed one cohort and one request
def sha256(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What every party knows before the first message. A site is its place in the roster."""

    study: bytes  # the fingerprint
    names: tuple[str, ...]
    identities: tuple[bytes, ...]  # Ed25519 public keys
    min_sites: int
    reach: int | None = None  # pair with this many sites on each side in a ring; None: with all
    groups: int = 1  # that may each be summed alone

    def __post_init__(self) -> None:
        if self.groups > 1 and len(self.names) < (needed := _SMALLEST_GROUP * self.groups):
            raise UsageError(
                f"{self.groups} groups need at least {needed} sites, and there are "
                f"{len(self.names)}. Lower --site-groups, or add sites."
            )

    def group_of(self, site: int) -> range:
        """The roster is dealt to the groups in turn, so group n is that of site n."""
        return range(site % self.groups, len(self.names), self.groups)

    def sign(self, key: X25519PublicKey, identity: Ed25519PrivateKey) -> bytes:
        """A site's offer: its key for masks, signed for this study."""
        raw = key.public_bytes_raw()
        return raw + identity.sign(label("offer") + self.study + raw)

    def verify(self, offer: bytes, site: int) -> X25519PublicKey:
        """The key in an offer, if `site` signed it for this study."""
        raw, signature = offer[:_KEY_BYTES], offer[_KEY_BYTES:]
        try:
            identity = Ed25519PublicKey.from_public_bytes(self.identities[site])
            identity.verify(signature, label("offer") + self.study + raw)
        except InvalidSignature:
            raise Refusal(Code.FORGED) from None
        return X25519PublicKey.from_public_bytes(raw)

    def pack(self, offers: Mapping[int, bytes]) -> bytes:
        """A cohort: the offers of the sites that take part, with zeros for the absent."""
        return b"".join(offers.get(site, _ABSENT) for site in range(len(self.names)))

    def unpack(self, cohort: bytes) -> dict[int, bytes]:
        if len(cohort) != len(self.names) * _OFFER_BYTES:
            raise Refusal(Code.STUDY)
        slots = (cohort[at : at + _OFFER_BYTES] for at in range(0, len(cohort), _OFFER_BYTES))
        return {site: offer for site, offer in enumerate(slots) if offer != _ABSENT}

    def present(self, cohort: bytes) -> tuple[str, ...]:
        return tuple(self.names[site] for site in self.unpack(cohort))

    def peers(self, site: int, present: list[int]) -> list[int]:
        """Those whom `site` shares masks with. Cutting the ring takes 2 * reach colluders."""
        if self.reach is None or 2 * self.reach >= len(present) - 1:
            return [other for other in present if other != site]
        place = present.index(site)
        steps = range(-self.reach, self.reach + 1)
        return [present[(place + step) % len(present)] for step in steps if step]


@dataclass(frozen=True, kw_only=True)
class Greeting:
    """A site's part of the set-up."""

    offer: bytes
    counter: int  # the highest that it has answered under this offer


@dataclass(frozen=True, kw_only=True)
class Round:
    """One request for a sum. Masks cancel only among sites that were told the same round."""

    cohort: bytes
    counter: int
    size: int
    coarse: int = 0  # how many of the values, from the first on, take 32 bits
    request: bytes

    def digest(self, terms: Terms) -> bytes:
        numbers = struct.pack("<qqq", self.counter, self.size, self.coarse)
        parts = label("round"), terms.study, sha256(self.cohort), numbers, sha256(self.request)
        return hashlib.sha256(b"".join(parts)).digest()


@dataclass(frozen=True, kw_only=True)
class Share:
    """A site's answer to a round: masked words, and after them a masked checksum."""

    digest: bytes  # of the round
    words: bytes
