"""After the heats, the choice may be joined by the best other designs, if their mean pays.

Which of several close finalists leads is partly luck, and their mean depends on it less.
"""

from collections.abc import Sequence

import numpy as np

from fednas.coordinator import choice
from fednas.coordinator.entrant import Entrant
from fednas.evolution.genome import Genome
from fednas.networks.network import Weights
from fednas.spaces.ensemble import Ensemble
from fednas.spaces.space import Space
from fednas.spaces.table import TableSpace

_MOST_MEMBERS = 3
_DEAREST_MEMBER = 4  # times the choice's multiply-accumulates


def assemble(entrants: Sequence[Entrant], space: Space) -> Entrant | None:
    """The largest ensemble within the limits, not yet scored. It needs no further column."""
    if not isinstance(space, TableSpace) or "ensemble" in space.study.without:
        return None
    chosen = choice.choose(entrants, space)
    if not chosen.genome.genes["depth"]:  # a linear model is chosen to be simple
        return None
    columns = set(space.columns(chosen.genome))
    most_macs = _DEAREST_MEMBER * space.cost(chosen.genome).macs
    designs = {chosen.genome: chosen}
    for one in choice.eligible(entrants, space):
        if (
            columns.issuperset(space.columns(one.genome))
            and space.cost(one.genome).macs <= most_macs
        ):
            designs.setdefault(one.genome, one)
    for count in range(min(len(designs), _MOST_MEMBERS), 1, -1):
        members = list(designs.values())[:count]
        if space.within_limits(genome := Genome.joining([one.genome for one in members])):
            return Entrant(
                genome=genome,
                recipe=chosen.recipe,
                number=len(entrants),
                members=tuple(one.number for one in members),
                panels=chosen.panels if all(one.panels for one in members) else (),
                rounds=chosen.rounds,
                weights=joined_weights(members, space),
            )
    return None


def joined_weights(members: Sequence[Entrant], space: Space) -> Weights:
    """Each member counts alike, at its own temperature."""
    replicas = min(len(np.asarray(one.weights)) for one in members)
    temperatures = [one.scores.tables.get("temperature", 1) for one in members if one.scores]
    return Ensemble([space.network(one.genome) for one in members]).weights(
        [np.asarray(one.weights)[:replicas] for one in members],
        [1 / (len(members) * temperature) for temperature in temperatures],
    )
