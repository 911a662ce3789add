"""Intervals, tests and hypervolume, against independent calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fednas import Study
from fednas.bench.design import Design
from fednas.bench.referee import Cube
from fednas.bench.statistics import budget_to_match, holm, mean_of, paired_p, summarise
from fednas.evolution import Candidate, Genome


def verdicts(scores, metric="accuracy"):
    rows = [
        {"strategy": name, "seed": seed, "metric": metric, "test_score": one, "hypervolume": 0.5}
        for name, values in scores.items()
        for seed, one in enumerate(values)
    ]
    summary = summarise(pd.DataFrame(rows), Design.of(Study(), {}, list(scores), 5, {}))
    return summary[summary.measure == "test_score"].set_index("strategy").verdict.to_dict()


def test_the_interval_and_the_test_are_students():
    a, b = np.array([0.81, 0.84, 0.80, 0.86, 0.83]), np.array([0.80, 0.80, 0.79, 0.81, 0.83])
    mean = mean_of(a)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    assert paired_p(a - b) == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_differences_without_spread_prove_little():
    assert [paired_p(one) for one in ([0.1], [0, 0, 0], [0.1, 0.1], [0.1] * 6)] == [
        1,
        1,
        0.5,
        1 / 32,
    ]


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_seeds_are_paired_and_a_loss_is_better_when_lower():
    luck, wobble = np.array([0.5, 0.9, 0.6, 0.8, 0.7]), np.array([1, -1, 2, 0, -2]) / 1000
    scores = {"ga": luck + 0.02 + wobble, "de": luck - 0.02 + wobble, "pso": luck[::-1]}
    scores["random"] = luck
    expected = {"ga": "better", "de": "worse", "pso": "no clear difference", "random": "control"}
    assert verdicts(scores) == expected
    assert verdicts(scores, "log_loss") == expected | {"ga": "worse", "de": "better"}


def test_many_comparisons_raise_the_bar():
    gaps = np.array([0.01, 0.02, 0.03, 0.04, 0.05])
    assert 0.01 < paired_p(gaps) < 0.025
    alone = {"ga": gaps, "random": 0 * gaps}
    assert verdicts(alone)["ga"] == "better"
    assert verdicts(alone | dict.fromkeys(["de", "pso"], 0 * gaps))["ga"] == "no clear difference"


def test_the_budget_to_match_is_the_first_that_reaches_the_controls_last():
    curves = pd.DataFrame(
        {"strategy": name, "budget": budget, "hypervolume": volume}
        for name, volumes in {"ga": (2, 4, 5), "de": (1, 2, 3), "random": (1, 2, 4)}.items()
        for budget, volume in zip((0.25, 0.5, 1), volumes, strict=True)
    )
    assert [budget_to_match(curves, name, "random") for name in ("ga", "de")] == [0.5, None]


# On its scales 9 and 99 multiply-accumulates lie at 1/4 and 1/2, and 9 columns at 1/2.
CUBE = Cube(constant_loss=0.5, most_macs=9998, most_columns=98)


def test_hypervolume_is_the_union_of_boxes():
    models = [(0.3, 9, 9), (0.1, 99, 9), (0.35, 99, 9), (1, 1, 1), (np.nan, 1, 1)]
    assert CUBE.hypervolume(models) == pytest.approx((0.4 * 0.75 + 0.4 * 0.5) * 0.5)


def test_a_crowded_end_of_the_front_does_not_take_the_finalists_places():
    crowd = [(0.1 + at / 1e4, 9000 - at, 90) for at in range(30)]
    sparse = [(0.15, 99, 9), (0.3, 9, 3), (0.4, 1, 1)]
    found = [Candidate(Genome({"macs": one[1]}), one) for one in sparse + crowd]
    best, *others = (genome.genes["macs"] for genome in CUBE.finalists(found))
    assert best == 9000 and sorted(others) == [1, 9, 99]
