"""Networks for tables: a feature mask, an encoding, and up to three dense layers."""

import functools
from dataclasses import replace
from math import lgamma
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fednas.errors import UsageError
from fednas.evolution.genome import Gene, GenePool, Genome
from fednas.evolution.masks import Mask, MaskGuide, as_mask
from fednas.features.description import COARSE, FINE
from fednas.features.links import strongest
from fednas.features.relevance import beyond_chance
from fednas.features.summary import TableSummary
from fednas.networks.dense import Activation, Dense
from fednas.networks.network import AnyLayer, Network, Sum, Weights
from fednas.spaces.ensemble import READERS, Ensemble
from fednas.spaces.space import Cost, Space
from fednas.spaces.table_inputs import TableInputs
from fednas.study import Study
from fednas.tasks import Classify, Task

DEPTH = 3
_WIDTHS = (8, 16, 32, 64, 128, 256)
_MOST_FIRST_WEIGHTS = 400_000  # in the supernet's first layer: a wide table gets a narrow one
_VERY_WIDE, _PANEL = 1000, 32  # of so many columns, the few most relevant are tried on their own
_RAREST = 0.01  # added to each class's share, which privacy's noise may have brought to nothing
_ENCODINGS: dict[str, tuple[Gene, ...]] = {
    "bins": (0, COARSE, FINE),
    "flags": (False, True),
    "embedding": (2, 4, 8),
}


class TableSpace(Space):
    """A mask counts through the usable features: those that are not constant."""

    def __init__(self, study: Study, task: Task, summary: TableSummary) -> None:
        if "components" in study.without:
            is_term = np.arange(len(summary.usable)) < summary.terms
            summary = replace(summary, usable=summary.usable & is_term)
        self.study, self.task, self.features, self._summary = study, task, summary.features, summary
        self._usable = np.flatnonzero(summary.usable)
        if not len(self._usable):
            raise UsageError("Every input column is constant or empty. Add one that varies.")
        self._inputs = TableInputs(summary, int(_ENCODINGS["embedding"][-1]), study.without)
        self._build = functools.lru_cache(maxsize=256)(self._assemble)
        self._join = functools.lru_cache(maxsize=2)(
            lambda members: Ensemble(list(map(self.network, members))).network
        )
        widest = max(32, _MOST_FIRST_WEIGHTS // len(self._inputs.owners))
        choices: dict[str, tuple[Gene, ...]] = {
            "depth": tuple(range(DEPTH + 1)),
            "width0": tuple(width for width in _WIDTHS if width <= widest),
            **{f"width{layer}": _WIDTHS for layer in range(1, DEPTH)},
            "activation": ("relu", "silu", "tanh"),
            "residual": (False, True),
            "shortcut": (False, True),
            **{
                name: _ENCODINGS[name] if matters else _ENCODINGS[name][:1]
                for name, matters in self._inputs.options().items()
            },
        }
        self.pool = GenePool(choices, self._guide(), self.within_limits, self._tidy)
        self.pool.favourites = self.favourites()
        self.supernet = self._supernet()

    def network(self, genome: Genome) -> Network:
        return self._join(genome.members) if genome.members else self._build(genome)[0]

    def positions(self, genome: Genome) -> NDArray[np.int64]:
        network, rows = self._build(genome)
        first = {f"{name}.weight": (rows,) for name in READERS}
        return network.positions_in(self.supernet, first)

    def start(self, network: Network, fold: int | None) -> Weights:
        """Heads start at the classes' shares. Were hidden units left to learn those, all would
        push one way, and a rare class would never be predicted.
        """
        weights = super().start(network, fold)
        if isinstance(self.task, Classify):
            logits = np.log(self.task.variance() + _RAREST)
            for name, tensor in network.tensors(weights).items():
                if name.startswith("head") and name.endswith(".bias"):
                    tensor[...] = logits - logits.mean()
        return weights

    def columns(self, genome: Genome) -> tuple[int, ...]:
        return self._summary.sources(self._chosen(genome).tolist())

    def inputs(self, genome: Genome) -> list[str]:
        return [self._summary.names[feature] for feature in self._chosen(genome)]

    def cost(self, genome: Genome) -> Cost:
        cost = super().cost(genome)
        components = int((self._chosen(genome) >= self._summary.terms).sum())
        return replace(cost, macs=cost.macs + self._summary.features.macs(components))

    def baselines(self) -> dict[str, Genome]:
        columns = self._masks()["columns"]
        return {
            "linear": self._genome(columns, (), 0),
            "fixed": self._genome(columns, (128, 64), 0),
        }

    def favourites(self) -> list[Genome]:
        masks = self._masks()
        deep = (128, 64)
        designs = [
            ("linked", deep, FINE),
            ("linked columns", deep, 0),
            ("linked", (), FINE),
            ("relevant", (), 0),
            ("linked", (32,), COARSE),
            ("components", deep, 0),
        ]
        if self._summary.features.hidden:  # few labels call for a small model on the code
            designs = [("components", (), 0), ("components", (64,), 0), ("all", deep, 0), *designs]
        favourites = [self._genome(masks[mask], widths, bins) for mask, widths, bins in designs]
        if self._summary.columns > _VERY_WIDE:
            panel = strongest(self._summary.relevance[self._usable], _PANEL)
            favourites.insert(1, self._genome(as_mask(panel), (), 0))
        return favourites

    def neighbours(self, genome: Genome) -> list[Genome]:
        wider = genome
        for layer in range(DEPTH):
            wider = self.pool.step(wider, f"width{layer}", 1)
        rebinned = self.pool.step(genome, "bins", -FINE if genome.genes["bins"] else FINE)
        plain = as_mask(np.flatnonzero(np.isin(self._usable, self.columns(genome))))
        built = np.flatnonzero(
            np.isin(self._usable, range(self._summary.columns, self._summary.terms))
        )
        other = as_mask(np.union1d(plain, built)) if plain == genome.mask else plain
        return [
            rebinned,
            replace(genome, mask=other or genome.mask),
            wider,
            self.pool.step(genome, "depth", 1),
        ]

    def freedom(self, genome: Genome) -> float:
        available = int(self._summary.usable[: self._summary.columns].sum())
        used = min(len(self.columns(genome)), available)
        return lgamma(available + 1) - lgamma(used + 1) - lgamma(available - used + 1)

    def importance(self, supernet_weights: Weights) -> NDArray[np.float64]:
        first = self.supernet.tensors(supernet_weights)["hidden0.weight"][:, : _WIDTHS[1]]
        squares = np.bincount(self._inputs.owners, (first**2).sum(axis=1))[self._usable]
        return np.log(squares + 1e-12) - np.log(squares.mean() + 1e-12)

    def pulls(self, linear: Genome, gradients: Weights) -> NDArray[np.float64]:
        """[replicas, the mask's features]: the squared gradients of a linear model's weights."""
        network, rows = self._build(linear)
        squares = (network.tensors(gradients)["head0.weight"] ** 2).sum(axis=-1)
        owners = self._inputs.owners[rows]
        return np.array([np.bincount(owners, one)[self._chosen(linear)] for one in squares])

    def describe(self, genome: Genome) -> str:
        if genome.members:
            members = "; ".join(map(self.describe, genome.members))
            return f"ensemble of {len(genome.members)} ({members})"
        genes, widths = genome.genes, "-".join(map(str, _widths(genome)))
        words = [f"{widths} {genes['activation']} network" if widths else "linear model"]
        words += [name for name in ("residual", "shortcut") if genes[name]]
        words += [("", "quantile bins", "quantile bins and steps")[int(genes["bins"])]]
        words += ["missing-value flags" * bool(genes["flags"])]
        return ", ".join(filter(None, words))

    def _chosen(self, genome: Genome) -> NDArray[np.int64]:
        return self._usable[list(genome.mask)]

    def _assemble(self, genome: Genome) -> tuple[Network, NDArray[np.int64]]:
        genes: dict[str, Any] = genome.genes
        encode, rows = self._inputs.pick(
            self._chosen(genome), **{name: genes[name] for name in _ENCODINGS}
        )
        body: list[AnyLayer] = []
        width = encode.width
        for layer, outputs in enumerate(_widths(genome)):
            dense = Dense(name=f"hidden{layer}", inputs=width, outputs=outputs)
            block: AnyLayer = Network(layers=(dense, Activation(function=genes["activation"])))
            if layer and genes["residual"]:
                block = Sum(layers=(block, Network(layers=())))
            body.append(block)
            width = outputs
        body.append(self._head(f"head{genes['depth']}", width))
        if genes["shortcut"]:
            body = [Sum(layers=(Network(layers=tuple(body)), self._head("shortcut", encode.width)))]
        return Network(layers=(encode, *body)), rows

    def _head(self, name: str, inputs: int) -> Dense:
        return Dense(name=name, inputs=inputs, outputs=self.task.outputs, gain=0.1)

    def _supernet(self) -> Network:
        """Every tensor at its largest. Each depth has a head, or depths would fight over one."""
        largest: dict[str, Any] = {name: values[-1] for name, values in self.pool.choices.items()}
        encode, _ = self._inputs.pick(self._usable, **{name: largest[name] for name in _ENCODINGS})
        widths = [encode.width, *(largest[f"width{layer}"] for layer in range(DEPTH))]
        hidden = [
            Dense(name=f"hidden{layer}", inputs=widths[layer], outputs=widths[layer + 1])
            for layer in range(DEPTH)
        ]
        heads = [self._head(f"head{depth}", width) for depth, width in enumerate(widths)]
        return Network(layers=(encode, *hidden, *heads, self._head("shortcut", encode.width)))

    def _tidy(self, genome: Genome) -> Genome:
        depth = int(genome.genes["depth"])
        residual = bool(genome.genes["residual"]) and depth > 1
        # Unused widths follow the last one in use, which is a fair start should the network grow.
        used = 1 if residual else depth
        last = genome.genes[f"width{used - 1}"] if used else _WIDTHS[2]
        idle: dict[str, Gene] = {f"width{layer}": last for layer in range(used, DEPTH)}
        if not depth:
            idle |= {"activation": "relu", "shortcut": False}
        return genome.changed(residual=residual, **idle)

    def _genome(self, mask: Mask, widths: tuple[int, ...], bins: int) -> Genome:
        wishes = {"bins": bins, "flags": True, "embedding": 4}
        wishes |= {f"width{layer}": width for layer, width in enumerate(widths)}
        genes = {name: values[0] for name, values in self.pool.choices.items()}
        for name, wish in wishes.items():
            genes[name] = max(one for one in self.pool.choices[name] if int(one) <= wish)
        return self._tidy(Genome(genes | {"depth": len(widths)}, mask))

    def _masks(self) -> dict[str, Mask]:
        summary, usable = self._summary, self._usable
        bar = beyond_chance(summary.columns)
        column, component = usable < summary.columns, usable >= summary.terms
        linked = summary.worth[usable] > bar
        # Dropping a few weak columns saves little, and may lose real effects.
        linked |= (column & ~linked).sum() <= max(12, column.sum() / 3)
        kept = {
            "columns": column,
            **({"all": column | component} if summary.features.hidden else {}),
            "relevant": column & (summary.relevance[usable] > bar),
            "linked columns": column & linked,
            "linked": ~component & linked,
            "components": component | (linked & ~np.isin(usable, summary.features.mixed)),
        }
        return {
            name: as_mask(np.flatnonzero(on if on.any() else column)) for name, on in kept.items()
        }

    def _guide(self) -> MaskGuide:
        worth = self._summary.worth[self._usable].clip(min=0)
        place = np.full(
            len(self._summary.usable) + 1, -1
        )  # the last entry maps "no twin" to itself
        place[self._usable] = np.arange(len(self._usable))
        columns = self._usable[self._usable < self._summary.columns]
        narrowest = np.lexsort((-worth[: len(columns)], self._summary.levels[columns]))[0]
        return MaskGuide(
            relevance=1.5 * (np.minimum(worth, 6) + np.log1p((worth - 6).clip(min=0))),
            twins=place[self._summary.twins[self._usable]],
            promising=tuple(dict.fromkeys(self._masks().values())),
            smallest=(int(narrowest),),
        )


def _widths(genome: Genome) -> list[int]:
    return [int(genome.genes[f"width{layer}"]) for layer in range(int(genome.genes["depth"]))]
