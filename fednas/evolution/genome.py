"""Genomes, and how they are drawn, mutated and crossed within a set of choices."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from fednas.evolution.masks import Mask, MaskGuide

Gene = bool | int | float | str
_MUTATION_TRIES, _SHRINKING_STEPS = 10, 200


@dataclass(frozen=True)
class Genome:
    """A choice for each gene, and the features to use."""

    genes: dict[str, Gene]
    mask: Mask = ()
    members: tuple["Genome", ...] = ()  # of an ensemble, which no strategy meets

    def __hash__(self) -> int:
        return hash((frozenset(self.genes.items()), self.mask, self.members))

    @classmethod
    def joining(cls, members: Sequence["Genome"]) -> "Genome":
        """An ensemble: it has no genes of its own, and the features of all."""
        return cls({}, tuple(sorted({at for one in members for at in one.mask})), tuple(members))

    def changed(self, **genes: Gene) -> "Genome":
        return replace(self, genes=self.genes | genes)

    def distance(self, other: "Genome") -> float:
        """The share of genes that differ, plus the share of features that only one has."""
        mine, theirs = set(self.mask), set(other.mask)
        genes = len(self.genes.items() - other.genes.items()) / max(len(self.genes), 1)
        return genes + len(mine ^ theirs) / max(len(mine | theirs), 1)


@dataclass
class GenePool:
    """Every genome that a strategy may propose. All that it hands out are `allowed`."""

    choices: Mapping[str, Sequence[Gene]]  # in order, the cheapest first
    guide: MaskGuide | None = None
    allowed: Callable[[Genome], bool] = field(default=lambda _: True)
    # Resets genes that have no effect, so that equal networks have equal genomes.
    tidy: Callable[[Genome], Genome] = field(default=lambda genome: genome)
    favourites: Sequence[Genome] = ()  # likely to be good, so drawn more often than others
    without: Collection[str] = ()  # "mutation" or "crossover", for an ablation

    @property
    def features(self) -> int:
        """How many there are for a mask to choose from."""
        return len(self.guide.relevance) if self.guide else 0

    def __contains__(self, genome: Genome) -> bool:
        mask = list(genome.mask)
        return (
            all(genome.genes.get(name) in values for name, values in self.choices.items())
            and mask == sorted(set(mask))
            and (0 <= mask[0] <= mask[-1] < self.features if mask else not self.guide)
            and self.allowed(genome)
        )

    def smallest(self) -> Genome:
        genes = {name: values[0] for name, values in self.choices.items()}
        return self.tidy(Genome(genes, self.guide.smallest if self.guide else ()))

    def draw(self, rng: Generator) -> Genome:
        if self.favourites and rng.random() < 0.1:
            return self.shrink(self.favourites[int(rng.integers(len(self.favourites)))], rng)
        genes = {
            name: values[int(rng.integers(len(values)))] for name, values in self.choices.items()
        }
        return self.shrink(Genome(genes, self.guide.draw(rng) if self.guide else ()), rng)

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        """A near neighbour: the parent itself only where a few tries find none."""
        if "mutation" in self.without:
            return parent
        for _ in range(_MUTATION_TRIES):
            child = parent
            if self.guide and rng.random() < 0.5:
                child = replace(child, mask=self.guide.mutate(child.mask, rng))
            while child is parent or rng.random() < 0.4:
                name = list(self.choices)[rng.integers(len(self.choices))]
                child = self.step(child, name, int(rng.choice((-1, 1))))
            if (child := self.shrink(child, rng)) != parent:
                return child
        return parent

    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome:
        if "crossover" in self.without:
            return mother
        genes = {name: (mother, father)[rng.integers(2)].genes[name] for name in self.choices}
        mask = self.guide.cross(mother.mask, father.mask, rng) if self.guide else ()
        return self.shrink(Genome(genes, mask), rng)

    def step(self, genome: Genome, name: str, by: int) -> Genome:
        values = self.choices[name]
        position = np.clip(values.index(genome.genes[name]) + by, 0, len(values) - 1)
        return genome.changed(**{name: values[position]})

    def shrink(self, genome: Genome, rng: Generator) -> Genome:
        """Give up features and size, a little at a time, until the genome is allowed."""
        for _ in range(_SHRINKING_STEPS):
            if self.allowed(genome := self.tidy(genome)):
                return genome
            stepped = (self.tidy(self.step(genome, name, -1)) for name in self.choices)
            smaller = [one for one in stepped if one != genome]
            is_mask_at_fault = not self.allowed(replace(self.smallest(), mask=genome.mask))
            if (
                self.guide
                and len(genome.mask) > 1
                and (is_mask_at_fault or not smaller or rng.random() < 0.1)
            ):
                genome = replace(genome, mask=self.guide.thin(genome.mask, rng))
            elif smaller and not is_mask_at_fault:
                genome = smaller[int(rng.integers(len(smaller)))]
            else:
                break
        return self.smallest()
