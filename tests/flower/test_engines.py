import tracemalloc

import numpy as np
import pytest

from fednas.flower.engines import federate
from fednas.privacy.refusal import SiteRefused
from fednas.rows import SiteRows
from fednas.study import Study


def sites_holding(values):
    one = np.zeros(1, np.int8)
    return [SiteRows(f"s{n}", np.array([[value]]), one, one) for n, value in enumerate(values)]


def host(study, sites):
    """Each site repeats its one cell as often as the request says."""

    class Repeater:
        def answer(self, request, site):
            return np.full(int(request), sites[site].inputs[0, 0])

    return Repeater()


def sums(values, *sizes, **options):
    totals = []

    def main(channel):
        totals.extend(channel.sum(str(size).encode(), size) for size in sizes)

    federate(Study(**options), sites_holding(values), host, main)
    return totals


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_masks_change_no_bit_of_a_sum(count):
    values = np.random.default_rng(count).standard_normal(count)
    masked, plain = (sums(values, 3, 1000, secure_aggregation=on) for on in (True, False))
    assert masked[1].values.tobytes() == plain[1].values.tobytes()
    assert masked[0].values == pytest.approx([values.sum()] * 3, abs=1e-7)
    assert masked[1].sites == count and masked[1].bytes_up == 8 * 1001 + 32


@pytest.mark.parametrize(("large", "bytes_each"), [(0.3, 4), (1000.3, 8)])
def test_gradients_take_32_bits_unless_one_needs_more(large, bytes_each):
    def main(channel):
        total = channel.sum(b"1000", 1000, coarse=1000)
        assert total.values == pytest.approx([large + 0.3] * 1000, abs=3 * 2.0**-25)
        assert total.bytes_up == 1000 * bytes_each + 40

    federate(Study(), sites_holding([0.1, large, 0.2]), host, main)


def test_a_value_that_is_not_finite_is_an_error_that_names_the_site():
    with pytest.raises(SiteRefused, match="Site 's1' computed a value that is not finite"):
        sums([1.0, np.nan, 2.0], 3)


def test_exceptions_of_a_site_and_of_the_coordinator_reach_the_caller():
    with pytest.raises(ValueError, match="negative dimensions"):
        federate(Study(), sites_holding([1.0]), host, lambda channel: channel.sum(b"-1", 1))

    def interrupted(channel):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        federate(Study(), sites_holding([1.0]), host, interrupted)


def test_memory_does_not_grow_with_the_number_of_replies():
    def peak(count):
        tracemalloc.start()
        try:
            sums(np.ones(count), 200_000)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(24) < 1.2 * peak(3)
