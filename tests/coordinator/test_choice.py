"""Which finalist wins, on scores that can be checked by hand."""

from types import SimpleNamespace

import pytest

from fednas.coordinator.choice import choose
from fednas.coordinator.entrant import Entrant
from fednas.coordinator.optimiser import Recipe
from fednas.evolution.genome import Genome
from fednas.spaces.space import Cost
from fednas.tasks.scores import Scores


def winner(*entries, metric=None, limit=1e9):
    """The cost of the choice among (cost, loss, extras), all with a standard error of 0.01."""
    entrants = [
        Entrant(
            genome=Genome({"macs": macs, "freedom": extras.pop("freedom", 0)}),
            recipe=Recipe(),
            panels=extras.pop("panels", ()),
            presumed=extras.pop("presumed", False),
            baseline=extras.pop("baseline", None),
            scores=Scores(rows=100, loss=loss, loss_error=0.01, metrics=extras),
        )
        for macs, loss, extras in entries
    ]
    space = SimpleNamespace(
        study=SimpleNamespace(metric=metric),
        within_limits=lambda genome: genome.genes["macs"] <= limit,
        cost=lambda genome: Cost(genome.genes["macs"], 0, 0),
        freedom=lambda genome: genome.genes["freedom"],
        toll=lambda genome: 0,
    )
    return choose(entrants, space).genome.genes["macs"]


@pytest.mark.parametrize(
    "loss, extras, expected",
    [(0.101, {}, 10), (0.104, {}, 900), (0.104, {"baseline": "linear"}, 10)],
)
def test_the_simpler_model_wins_only_where_scores_cannot_be_told_apart(loss, extras, expected):
    assert winner((900, 0.1, {}), (10, loss, extras)) == expected


def test_columns_picked_on_the_same_rows_must_win_by_more():
    assert winner((900, 0.105, {}), (10, 0.1, {"freedom": 10})) == 900
    assert winner((900, 0.12, {}), (10, 0.1, {"freedom": 10})) == 10


def test_on_a_wide_table_a_perfect_score_may_be_all_luck():
    def screened():
        return 900, 0.1, {"freedom": 200, "panels": ((0,),)}

    assert winner(screened(), (10, 0.0, {"freedom": 90})) == 900
    assert winner(screened(), (10, 0.0, {"freedom": 20})) == 10


@pytest.mark.parametrize("loss, expected", [(0.092, 900), (0.088, 10)])
def test_a_presumed_model_gives_way_only_to_a_clear_lead(loss, expected):
    assert winner((900, 0.1, {"presumed": True}), (10, loss, {})) == expected


def test_the_metric_steers_and_limits_are_hard():
    def entries():
        return (900, 0.12, {"average_precision": 0.8}), (10, 0.1, {"average_precision": 0.6})

    assert winner(*entries()) == 10
    assert winner(*entries(), metric="average_precision") == 900
    assert winner(*entries(), metric="average_precision", limit=100) == 10
