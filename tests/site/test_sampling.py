import numpy as np
import pytest
import torch

from fednas.requests.part import Split
from fednas.site.sampling import Sampler
from tests.support import site

SPLITS = (Split.without(0), Split.without(1))


def sampler(*sizes):
    return Sampler([site(np.zeros(size), [0] * size) for size in sizes], torch.device("cpu"), 0)


@pytest.mark.parametrize("round_", range(20))
def test_no_row_comes_again_before_all_of_its_split_have(round_):
    rows = sampler(75, 7, 131, 1)
    batches = rows.draw(SPLITS, 10, 11, [0, round_])
    by_split = [rows.end_to_end(rows.members(split)) for split in SPLITS]
    pools = [pool for own in zip(*by_split, strict=True) for pool in own]
    assert batches.counts == [min(len(pool), 10) for pool in pools]
    for at, pool in enumerate(pools):
        drawn = batches.rows[:, at][:, batches.weights[at] > 0].ravel().tolist()
        assert sorted(drawn[: len(pool)]) == pool.tolist()
        assert set(drawn) == set(pool)


def test_every_row_is_as_likely_as_another_and_keeps_no_company():
    rows, rounds = sampler(60), 2000
    drawn = np.zeros((rounds, 60))
    for round_, own in enumerate(drawn):
        own[rows.draw((Split(),), 15, 1, [0, round_]).rows.ravel()] = 1
    np.testing.assert_allclose(drawn.mean(0), 0.25, atol=0.04)
    assert (np.corrcoef(drawn.T) - np.eye(60)).max() < 0.5
