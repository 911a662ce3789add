"""Which compressed model is taken, on scores written out here."""

import pytest

from fednas.coordinator.compression.evolve import finalists
from fednas.coordinator.compression.tolerance import Tolerance
from fednas.coordinator.compression.trials import best
from fednas.coordinator.outcome import Trial
from fednas.evolution.genome import Genome
from fednas.evolution.strategy import Candidate
from fednas.study import Study
from fednas.tasks.scores import Scores


def scores(loss, **metrics):
    return Scores(rows=1000, loss=loss, loss_error=0.01, metrics=metrics)


@pytest.mark.parametrize(
    ("loss", "accuracy", "tolerance", "admitted"),
    [
        (0.103, 0.896, None, True),
        (0.1, 0.894, None, False),
        (0.104, 0.9, None, False),  # a tie that the loss gives the lie to
        (0.11, 0.885, 2, True),
        (0.1, 0.899, 0, False),
    ],
)
def test_a_score_may_fall_by_half_a_point(loss, accuracy, tolerance, admitted):
    rule = Tolerance.of(Study(task="classify", tolerance=tolerance))
    assert rule.admits(scores(loss, accuracy=accuracy), scores(0.1, accuracy=0.9)) == admitted


@pytest.mark.parametrize(("rise", "admitted"), [(1.009, True), (1.011, False)])
def test_an_error_may_rise_by_a_hundredth(rise, admitted):
    original, smaller = scores(0.2, mse=5e6, r2=0.8), scores(0.2 * rise, mse=5e6 * rise, r2=0.798)
    assert Tolerance.of(Study(task="regress")).admits(smaller, original) == admitted


def test_each_rung_gets_a_candidate_near_it_though_a_ruined_one_is_far_smaller():
    sizes = [8000, 1000, 1, 900, 500, 250, 120, 60, 30]
    losses = [0, 0.001, 1, 0.002, 0.004, 0.01, 0.03, 0.1, 0.4]
    scored = [
        Candidate.of(Genome({"size": size}), (loss, size, 1))
        for size, loss in zip(sizes, losses, strict=True)
    ]
    picks = finalists(scored, (0, 0.2, 0.45, 0.95), Study())
    assert [genome.genes["size"] for genome in picks] == [1000, 500, 250, 60]


def trial(size, loss, *, tolerable=False, fits=True):
    return Trial(
        genome=Genome({}),
        rounds=1,
        file_bytes=size,
        macs=size,
        untrained=scores(loss),
        validation=scores(loss),
        within_limits=fits,
        within_tolerance=tolerable,
    )


def test_the_smallest_within_the_tolerance_wins_and_only_a_limit_overrules_it():
    trials = [trial(900, 0.1, tolerable=True), trial(300, 0.11, tolerable=True), trial(100, 0.2)]
    assert best(trials, forced=False) == best(trials, forced=True) == 1
    trials = [trial(900, 0.1, tolerable=True, fits=False), trial(300, 0.15), trial(100, 0.2)]
    assert (best(trials, forced=False), best(trials, forced=True)) == (None, 1)
