"""Who enters each heat of the fit stage, as far as the heat's work allows."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from numpy.random import Generator

from fednas.coordinator import choice
from fednas.coordinator.entrant import Entrant
from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.plan import Plan
from fednas.evolution.genome import GenePool, Genome
from fednas.evolution.strategy import Candidate, front
from fednas.networks.dense import Activation
from fednas.spaces.space import Space

_TYPICAL_LIFE = 0.7  # of the longest: most entrants stop early
_ATTEMPTS = 100
_PROBES = (("input_noise", 1), ("decay", 1), ("dropout", 1), ("rate", -1), ("input_noise", -1))


def first_heat(
    searched: Sequence[Candidate],
    screened: Sequence[Entrant],
    space: Space,
    plan: Plan,
    work: float,
    rng: Generator,
) -> tuple[int, list[Entrant]]:
    """The folds to use; and the baselines, any screened, the search's best and the favourites."""
    baselines = [
        Entrant(genome=genome, recipe=plan.recipe, baseline=name)
        for name, genome in space.baselines().items()
    ]
    leaders = [candidate.genome for candidate in front(searched)]
    found = [leaders[0], *leaders[1 :: max(1, len(leaders) // 4)]]
    favourites = [space.pool.shrink(genome, rng) for genome in space.favourites()]
    genomes = filter(None, itertools.chain(*itertools.zip_longest(favourites, found)))
    wanted = [Entrant(genome=genome, recipe=plan.recipe) for genome in genomes]
    if screened:  # with more ways to pick its columns than there are rows, no other could win
        wanted = [one for one in wanted if space.freedom(one.genome) < plan.rows]
        afforded = _afford(wanted, baselines, plan.folds, space, plan, work, least=2)
        return plan.folds, [*baselines, *screened, *afforded]
    essential = sum(_work(one, 1, space, plan) for one in [*baselines, *wanted[:4]])
    folds = max(1, min(plan.folds, int(1.5 * work / essential)))
    return folds, baselines + _afford(wanted, baselines, folds, space, plan, work, least=2)


def later_heat(
    earlier: Sequence[Entrant], folds: int, space: Space, plan: Plan, work: float, rng: Generator
) -> list[Entrant]:
    children = itertools.islice(
        _children(choice.eligible(earlier, space), space, plan, rng), _ATTEMPTS
    )
    entrants = _afford(children, earlier, folds, space, plan, work, least=1)
    panels = {one.genome.mask: one.panels for one in earlier if one.panels}
    for entrant in entrants:
        # Which columns have bins was decided on all rows.
        if entrant.genome.mask in panels and not entrant.genome.genes["bins"]:
            entrant.panels = panels[entrant.genome.mask]
    return entrants


def _children(
    ranked: Sequence[Entrant], space: Space, plan: Plan, rng: Generator
) -> Iterator[Entrant]:
    recipes = GenePool(plan.training_choices, tidy=_tidy_recipe)
    yield _combined(ranked, space, rng)
    yield from _probes(ranked[0], recipes, space, rng)
    while True:
        mother, father = (ranked[min(at, len(ranked)) - 1] for at in rng.geometric((0.7, 0.4)))
        genome, recipe = mother.genome, Genome(mother.recipe.model_dump())
        match rng.integers(5):
            case 0:
                genome = space.pool.cross(genome, father.genome, rng)
                recipe = recipes.cross(recipe, Genome(father.recipe.model_dump()), rng)
            case 1 | 2:
                genome = space.pool.mutate(genome, rng)
            case _:
                recipe = recipes.mutate(recipe, rng)
        yield Entrant(
            genome=genome, recipe=Recipe.model_validate(recipe.genes), parent=mother.number
        )


def _combined(ranked: Sequence[Entrant], space: Space, rng: Generator) -> Entrant:
    """Every change that beat the best children's parent, at once."""
    leader = ranked[0]
    parent = next((one for one in ranked if one.number == leader.parent), leader)
    better = itertools.takewhile(lambda one: one is not parent, ranked)
    genome, recipe, inherited = (
        parent.genome,
        parent.recipe.model_dump(),
        parent.recipe.model_dump(),
    )
    for child in reversed([one for one in better if one.parent == parent.number]):
        genes = dict(child.genome.genes.items() - parent.genome.genes.items())
        mask = genome.mask if child.genome.mask == parent.genome.mask else child.genome.mask
        genome = Genome(genome.genes | genes, mask)
        recipe |= dict(child.recipe.model_dump().items() - inherited.items())
    return Entrant(
        genome=space.pool.shrink(genome, rng), recipe=Recipe(**recipe), parent=leader.number
    )


def _probes(leader: Entrant, recipes: GenePool, space: Space, rng: Generator) -> Iterator[Entrant]:
    """The single changes to the leader that most often pay, before any left to chance."""
    recipe = Genome(leader.recipe.model_dump())
    changes = [recipes.step(recipe, *probe) for probe in _PROBES if probe[0] in recipes.choices]
    for genome, changed in itertools.zip_longest(space.neighbours(leader.genome), changes):
        if changed:
            yield Entrant(
                genome=leader.genome,
                recipe=Recipe.model_validate(changed.genes),
                parent=leader.number,
            )
        if genome:
            yield Entrant(
                genome=space.pool.shrink(genome, rng), recipe=leader.recipe, parent=leader.number
            )


def _tidy_recipe(recipe: Genome) -> Genome:
    """A single step cannot drift."""
    return recipe if recipe.genes["steps"] != 1 else recipe.changed(correct_drift=False)


def _afford(
    wanted: Iterable[Entrant],
    earlier: Sequence[Entrant],
    folds: int,
    space: Space,
    plan: Plan,
    work: float,
    least: int,
) -> list[Entrant]:
    entered: list[Entrant] = []
    for entrant in wanted:
        if any(_is_repeat(entrant, one, space) for one in [*earlier, *entered]):
            continue
        needed = _work(entrant, folds, space, plan)
        if len(entered) < least or (needed <= work and len(entered) < plan.entrants):
            entered.append(entrant)
            work -= needed
    return entered


def _is_repeat(entrant: Entrant, other: Entrant, space: Space) -> bool:
    if entrant.genome != other.genome:
        return False
    drops = any(isinstance(layer, Activation) for layer in space.network(other.genome).leaves())
    idle = set() if drops else {"dropout"}
    return entrant.recipe.model_dump(exclude=idle) == other.recipe.model_dump(exclude=idle)


def _work(entrant: Entrant, folds: int, space: Space, plan: Plan) -> float:
    return plan.work(space.cost(entrant.genome)) * folds * plan.longest * _TYPICAL_LIFE
