"""The secure sum between members and a tally, with no transport."""

import dataclasses
import hashlib
import hmac
from fractions import Fraction

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import connected_components
from scipy.stats import chisquare

from fednas.privacy.fixed_point import CHUNK, Layout
from fednas.privacy.masking import Pair, Tally, mask
from fednas.privacy.member import Member, RemoteMember
from fednas.privacy.protocol import Round, Terms
from fednas.privacy.refusal import Code, Refusal


class Sites:
    def __init__(self, vectors, *, min_sites=None, reach=None, coarse=0):
        self.vectors = [np.asarray(vector) for vector in vectors]
        self.layout = Layout(len(self.vectors[0]), len(vectors), coarse)
        self.keys = [Ed25519PrivateKey.generate() for _ in vectors]
        self.terms = Terms(
            study=b"s" * 32,
            names=tuple(f"site-{site}" for site in range(len(vectors))),
            identities=tuple(key.public_key().public_bytes_raw() for key in self.keys),
            min_sites=min_sites or len(vectors),
            reach=reach,
        )
        self.answered = [{} for _ in vectors]
        self.members = [self.start(site) for site in range(len(vectors))]

    def start(self, site):
        def answer(_):
            return self.vectors[site]

        return RemoteMember(self.terms, self.keys[site], answer, self.answered[site])

    def offers(self, sites=None):
        return {site: self.members[site].greet().offer for site in sites or range(len(self.keys))}

    def round(self, counter=1, request=b"ask", offers=None):
        cohort = self.terms.pack(offers or self.offers())
        return Round(
            cohort=cohort,
            counter=counter,
            size=self.layout.size,
            coarse=self.layout.coarse,
            request=request,
        )

    def total(self, rounds=None):
        tally = Tally(self.layout)
        for member, round_ in zip(self.members, rounds or [self.round()] * 99, strict=False):
            tally.add(member.contribute(round_).words)
        return tally.open()


def refusal(member, round_):
    with pytest.raises(Refusal) as caught:
        member.contribute(round_)
    return caught.value.code


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    sites=st.integers(1, 12),
    size=st.sampled_from([0, 1, 2, 7, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK + 3]),
    reach=st.sampled_from([None, 0, 1, 3]),
    dtype=st.sampled_from([np.float32, np.float64]),
    scale=st.sampled_from([1e-6, 1.0, 1e7]),
)
def test_the_sum_is_that_of_the_rounded_values(sites, size, reach, dtype, scale):
    vectors = (np.random.default_rng(size).standard_normal((sites, size)) * scale).astype(dtype)
    total = Sites(vectors, reach=reach).total()
    assert len(total) == size
    for at in {0, size // 2, size - 2, size - 1} & set(range(size)):
        words = sum(round(Fraction(float(value)) * 2**30) for value in vectors[:, at])
        assert total[at] == words / 2**30
    plain = vectors.sum(0, dtype=np.float64)
    np.testing.assert_allclose(total, plain, rtol=0, atol=sites * (2.0**-31 + scale * 1e-14))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(sites=st.integers(1, 9), size=st.integers(1, 9), data=st.data())
def test_halves_of_words_add_up_exactly_and_never_carry(sites, size, data):
    coarse, most = data.draw(st.integers(0, size)), 2 ** (31 - (sites - 1).bit_length()) - 1
    steps = st.sampled_from([-most, -1, 0, 1, 12345, most])
    vectors = data.draw(arrays(np.int64, (sites, size), elements=steps)) / 2**24
    federation = Sites(vectors, coarse=coarse)
    assert federation.total().tolist() == vectors.sum(0).tolist()
    share = federation.members[0].contribute(federation.round())
    assert len(share.words) <= 4 * coarse + 8 * (size - coarse) + 12


@pytest.mark.parametrize("bad", [32.0, -32.0, np.nan])
def test_a_value_too_large_for_half_a_word_is_refused(bad):
    sites = Sites([[0, bad, 1e6]] * 4, coarse=2)
    assert refusal(sites.members[0], sites.round()) == Code.WIDE


def test_counts_in_the_millions_are_exact_beside_tiny_values():
    total = Sites([[1e8, -1e-6], [99_999_999, -2e-6], [3, 5e-7]]).total()
    assert total[0] == 200_000_002
    assert total[1] == pytest.approx(-2.5e-6, abs=3 * 2.0**-31)


@pytest.mark.parametrize("sites", [1, 2, 3, 8, 9])
def test_the_largest_values_allowed_do_not_wrap(sites):
    most = np.nextafter(Layout(2, sites).limit(), 0)
    assert Sites([[most, -most]] * sites).total() == pytest.approx([sites * most, -sites * most])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31), 3e38])
def test_a_value_out_of_range_or_not_finite_is_refused(bad, dtype):
    vector = np.zeros(CHUNK + 5, dtype)
    vector[-1] = bad
    sites = Sites([vector] * 4)
    assert refusal(sites.members[0], sites.round()) == Code.RANGE


def test_masks_are_the_documented_keystreams_round_after_round():
    secrets, values = [bytes(range(at, at + 48)) for at in range(3)], np.zeros(2 * CHUNK + 1)
    pairs = [Pair(secret, adds=at % 2 == 0) for at, secret in enumerate(secrets)]

    def stream(secret, digest):
        nonce = hmac.digest(secret[16:], digest, hashlib.sha256)[:16]
        first = int.from_bytes(nonce)
        blocks = b"".join((first + block).to_bytes(16) for block in range(CHUNK + 1))
        cipher = Cipher(algorithms.AES(secret[:16]), modes.ECB())
        return np.frombuffer(cipher.encryptor().update(blocks), "<i8")

    mask(np.zeros(2), Layout(2, 4), pairs, b"c" * 32)  # ends in the middle of a block
    words = mask(values, Layout(len(values), 4), pairs, b"d" * 32)
    expected = sum((-1) ** at * stream(secret, b"d" * 32) for at, secret in enumerate(secrets))
    assert np.array_equal(np.frombuffer(words, "<i8"), expected)


def test_a_share_looks_uniform_and_so_does_any_incomplete_sum():
    sites = Sites(np.zeros((3, 20_000)))
    shares = [np.frombuffer(one.contribute(sites.round()).words, "<i8") for one in sites.members]
    for words in (shares[0], shares[0] + shares[1]):
        assert chisquare(np.bincount(words.view(np.uint8))).pvalue > 1e-9


@pytest.mark.parametrize("change", [{"request": b"other"}, {"counter": 2}])
def test_sites_that_are_told_different_things_do_not_unmask(change):
    sites = Sites(np.zeros((3, 50)))
    rounds = [sites.round(), sites.round(), sites.round(**change)]
    with pytest.raises(ValueError, match="did not cancel"):
        sites.total(rounds)
    shares = [one.contribute(round_) for one, round_ in zip(sites.members, rounds, strict=True)]
    assert np.all(sum(np.frombuffer(share.words, "<i8") for share in shares) != 0)


@pytest.mark.parametrize("at", [0, 77, 407])
def test_an_altered_share_is_found_out(at):
    sites, tally = Sites(np.ones((3, 50))), Tally(Layout(50, 3))
    shares = [bytearray(member.contribute(sites.round()).words) for member in sites.members]
    shares[1][at] ^= 1
    for share in shares:
        tally.add(bytes(share))
    with pytest.raises(ValueError, match="did not cancel"):
        tally.open()


def test_one_vector_is_masked_anew_in_each_round_and_after_a_restart():
    sites = Sites(np.ones((3, 50)))
    shares = [sites.members[0].contribute(sites.round(counter)) for counter in (1, 2)]
    sites.members[0] = sites.start(0)
    shares.append(sites.members[0].contribute(sites.round(1)))
    words = np.concatenate([np.frombuffer(share.words, "<i8") for share in shares])
    assert len(np.unique(words)) == len(words)


def test_an_identical_retry_gets_the_same_share_and_any_other_old_counter_is_refused():
    sites = Sites(np.ones((3, 4)))
    member = sites.members[0]
    first = member.contribute(sites.round(5))
    sites.vectors[0] = np.full(4, 9.0)
    assert member.contribute(sites.round(5)) == first
    assert refusal(member, sites.round(5, b"other")) == Code.STALE
    assert refusal(member, sites.round(4)) == Code.STALE
    member.contribute(sites.round(6))
    assert refusal(member, sites.round(5)) == Code.STALE
    assert member.greet().counter == 6


def test_a_restarted_site_refuses_a_round_made_for_its_old_key():
    sites = Sites(np.ones((3, 4)))
    assert refusal(sites.start(0), sites.round()) == Code.STALE


def test_too_few_sites_are_refused():
    sites = Sites(np.ones((4, 4)), min_sites=3)
    assert refusal(sites.members[0], sites.round(offers=sites.offers([0, 1]))) == Code.TOO_FEW


def test_one_request_is_never_summed_over_two_sets_of_sites_even_after_a_restart():
    sites = Sites(np.ones((4, 4)), min_sites=3)
    sites.members[0].contribute(sites.round())
    sites.members[0] = member = sites.start(0)
    three = sites.offers([0, 1, 2])
    assert refusal(member, sites.round(2, offers=three)) == Code.REPEATED
    assert member.contribute(sites.round(3, b"the next", three)).words


def test_a_key_that_its_owner_did_not_sign_for_this_study_is_refused():
    sites, strangers = Sites(np.ones((3, 4))), Sites(np.ones((3, 4)))
    elsewhere = Member(dataclasses.replace(sites.terms, study=b"t" * 32), sites.keys[2], None)
    for forged in (strangers.offers()[2], sites.offers()[1], elsewhere.greet().offer):
        round_ = sites.round(offers=sites.offers() | {2: forged})
        assert refusal(sites.members[0], round_) == Code.FORGED


def test_another_roster_or_size_is_refused():
    sites = Sites(np.ones((3, 4)))
    round_ = sites.round()
    longer = dataclasses.replace(round_, cohort=round_.cohort + sites.offers()[1])
    assert refusal(sites.members[0], longer) == Code.STUDY
    assert refusal(sites.members[0], dataclasses.replace(round_, size=10**12)) == Code.REQUEST


def test_a_ring_stays_whole_until_twice_its_reach_collude():
    terms, present = Sites(np.ones((1, 1)), reach=3).terms, list(range(20))
    graph = np.zeros((20, 20), bool)
    for site in present:
        graph[site, terms.peers(site, present)] = True
    assert np.array_equal(graph, graph.T) and set(graph.sum(1)) == {6}

    def pieces(colluders):
        honest = np.setdiff1d(present, colluders)
        return connected_components(graph[np.ix_(honest, honest)])[0]

    random = np.random.default_rng(0)
    assert {pieces(random.choice(9, 5, replace=False)) for _ in range(200)} == {1}
    assert pieces(terms.peers(4, present)) == 2
