"""The autoencoders that a search may choose from. Without hidden layers, one is PCA."""

import functools
import math
from dataclasses import replace
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from fednas.errors import UsageError
from fednas.evolution.genome import Gene, GenePool, Genome
from fednas.features.pca import Components
from fednas.networks.autoencoding import Loss
from fednas.networks.network import Network, Weights
from fednas.spaces.autoencoder.assembly import DOUBLED, PROJECT, RESTORE, STRENGTHS, Assembly
from fednas.spaces.autoencoder.subject import Subject
from fednas.spaces.space import Cost, Space
from fednas.study import Study
from fednas.study.autoencoder_options import Kind
from fednas.tasks import Detect

FEW_ROWS = 4000  # with fewer, networks and their training are held back more

_DEPTH = 3  # hidden layers of the encoder, which the decoder mirrors
_CODE_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_WIDTHS = (16, 32, 64, 128, 256)
_CHANNELS = (8, 12, 16, 24)
_USUAL_WIDEST = 128  # only a wide table gets more
_MOST_FIRST_WEIGHTS = 200_000  # a wide table gets narrow layers
_OUTLYING = 2.0  # what lying far out adds to a detector's scores, over what their errors do
_LEAST_UNEXPLAINED = 1e-3


def code_widths(study: Study, subject: Subject, rows: int) -> tuple[int, ...]:
    """Those to choose from: at most half the columns, so that none can be the identity."""
    if not study.code_width:
        return tuple(one for one in _CODE_WIDTHS if one <= max(min(subject.columns, rows) / 2, 1))
    if study.code_width > subject.task.outputs:
        raise UsageError(
            f"--code-width {study.code_width} is more than the {subject.task.outputs} values that "
            "a row has. Lower it."
        )
    return (study.code_width,)


class AutoencoderSpace(Space):
    """The components' fits leave out fold 0, 1 and so on; the last may leave out none."""

    def __init__(self, study: Study, subject: Subject, components: Components, rows: int) -> None:
        self.study, self.task, self.features = study, subject.task, subject.features
        self._subject, self._components, self._is_small = subject, components, rows < FEW_ROWS
        self._assembly = Assembly(subject, study.image)
        self._build = functools.lru_cache(maxsize=256)(self._assemble)
        codes = code_widths(study, subject, rows)
        self._usual_code = self._best_for_pca(codes)
        values = subject.task.outputs
        widths = tuple(width for width in _WIDTHS if width <= max(_USUAL_WIDEST, 4 * values))
        first = math.inf if study.image else max(_MOST_FIRST_WEIGHTS / values, widths[0])
        kinds = [kind for kind in get_args(Kind) if kind != "contractive" or not study.epsilon]
        choices: dict[str, tuple[Gene, ...]] = {
            # Noisy scores could not tell what another value of the code is worth.
            "code": (self._usual_code,) if study.epsilon else codes,
            "depth": tuple(range(_DEPTH + 1)),
            "width0": tuple(width for width in widths if width <= first),
            **{f"width{at}": widths for at in range(1, _DEPTH)},
            **{f"activation{at}": ("relu", "silu", "tanh") for at in range(_DEPTH)},
            "channels": _CHANNELS if study.image else _CHANNELS[:1],
            "kind": (study.kind,) if study.kind else tuple(kinds),
            "strength": STRENGTHS,
            "output": ("linear", "clipped", "sigmoid"),
            "criterion": get_args(Loss),
        }
        self.pool = GenePool(choices, allowed=self.within_limits, tidy=self._tidy)
        self.pool.favourites = self.favourites()
        largest = {name: values[-1] for name, values in choices.items()}
        variants = [
            self._assembly.network(largest | {"depth": depth, "kind": kind})
            for depth in choices["depth"]
            for kind in ("plain", "variational")
        ]
        self.supernet = Network(layers=tuple(variants))

    def network(self, genome: Genome) -> Network:
        return self._build(genome)

    def positions(self, genome: Genome) -> NDArray[np.int64]:
        return self.network(genome).positions_in(self.supernet, {})

    def start(self, network: Network, fold: int | None) -> Weights:
        weights, fit = super().start(network, fold), -1 if fold is None else fold
        tensors, mean = network.tensors(weights), self._components.means[fit]
        encoder, decoder = self._components.maps(fit, len(tensors[f"{RESTORE}.weight"]))
        tensors[f"{RESTORE}.weight"][...], tensors[f"{RESTORE}.bias"][...] = decoder, mean
        for name, step in (PROJECT, 1), (PROJECT + DOUBLED, 2):
            if f"{name}.weight" in tensors:
                tensors[f"{name}.weight"][...] = 0
                tensors[f"{name}.weight"][:, ::step] = encoder
                tensors[f"{name}.bias"][::step] = -mean @ encoder
        return weights

    def pca(self, width: Gene) -> Genome:
        return self._tidy(self.pool.smallest().changed(code=width, kind="plain"))

    def extractor(self) -> Genome:
        """To learn a code as a feature: one hidden layer, as `LearntCode` has it."""
        return self._genome((128,), kind="denoising", strength=3, activation0="relu")

    def baselines(self) -> dict[str, Genome]:
        fixed = self._genome((128, 64), kind="plain", activation0="relu", activation1="relu")
        # Noisy components are only a start, so under privacy they go on training.
        linear = {"linear": self._genome((), kind="plain")} if self.study.epsilon else {}
        return linear | {"fixed": fixed}

    def favourites(self) -> list[Genome]:
        """Few rows need noise and one wide layer; many bear depth."""
        small, wide = self._is_small, min(max(4 * self.task.outputs, 64), 256)
        light = {"kind": "denoising", "strength": 2} if small else {"kind": "plain"}
        if self.study.image:
            usual = self._genome((128,), output="sigmoid", activation0="relu", **light)
            return [usual, self.pool.step(usual, "code", -2)]
        deep = self._genome((wide,) if small else (128, 128), **light)
        bounded = {"output": "sigmoid", "criterion": "cross-entropy"}
        favourites = [
            deep,
            self._genome((wide,), kind="denoising", strength=4 if small else 1, **bounded),
            self.pool.step(self._genome((64, 64), output="clipped", **light), "code", -2),
            self._genome((wide,), kind="masked", strength=2, criterion="huber"),
        ]
        if isinstance(self.task, Detect):  # corruption shows best against a wide code
            favourites.insert(0, self.pool.step(deep, "code", len(_CODE_WIDTHS)))
        return favourites

    def neighbours(self, genome: Genome) -> list[Genome]:
        steps = ("code", -1), ("strength", 1), ("code", 1), ("depth", 1), ("strength", -1)
        changed = [self.pool.step(genome, *step) for step in steps]
        return [one for one in map(self._tidy, changed) if one != genome]

    def columns(self, genome: Genome) -> tuple[int, ...]:
        return tuple(range(len(self.study.columns)))

    def cost(self, genome: Genome) -> Cost:
        return replace(super().cost(genome), columns=int(genome.genes["code"]))

    def toll(self, genome: Genome) -> float:
        """Kaiser's rule: a value of the code must explain as much as an average column holds."""
        is_detector = isinstance(self.task, Detect)
        return 0.0 if is_detector else int(genome.genes["code"]) / self._subject.columns

    def within_limits(self, genome: Genome) -> bool:
        return self.study.kind in (None, genome.genes["kind"]) and super().within_limits(genome)

    def describe(self, genome: Genome) -> str:
        genes = genome.genes
        if genome == self.pca(genes["code"]):
            return f"PCA, with a code of {genes['code']}"
        hidden = [f"{genes[f'width{at}']} {genes[f'activation{at}']}" for at in _layers(genome)]
        if hidden and self.study.image:
            hidden.insert(0, f"convolutions of {genes['channels']}")
        words = [
            f"{genes['kind']} {'' if hidden else 'linear '}autoencoder",
            " > ".join([*hidden, f"code of {genes['code']}"]),
            f"{genes['output']} output" * (genes["output"] != "linear"),
            f"{genes['criterion']} loss" * (genes["criterion"] != "squared"),
        ]
        return ", ".join(filter(None, words))

    def _best_for_pca(self, codes: tuple[int, ...]) -> int:
        explained = np.cumsum(self._components.variances[0])
        return max(codes, key=lambda width: explained[width - 1] - width)

    def _assemble(self, genome: Genome) -> Network:
        """Pixels have no centre to shrink to, so only a table's detector does that."""
        if not isinstance(self.task, Detect) or self.study.image:
            return self._assembly.network(genome.genes)
        subject, found = self._subject, self._components
        explained = found.variances[0, : int(genome.genes["code"])].sum()
        explained += np.square(found.roots * found.means[0]).sum()
        unexplained = max(1 - explained / (subject.columns * subject.spread), _LEAST_UNEXPLAINED)
        outlying = _OUTLYING * unexplained
        return self._assembly.network(genome.genes, 1 - math.sqrt(outlying / (1 + outlying)))

    def _genome(self, widths: tuple[int, ...], **wishes: Gene) -> Genome:
        choices = self.pool.choices
        sizes = {f"width{at}": width for at, width in enumerate(widths)} | {"channels": 16}
        genes = {name: values[0] for name, values in choices.items()}
        genes |= {name: "silu" for name in choices if name.startswith("activation")}
        genes |= {name: wish for name, wish in wishes.items() if wish in choices[name]}
        for name, size in sizes.items():
            genes[name] = max(one for one in choices[name] if int(one) <= size)
        return self._tidy(Genome(genes | {"code": self._usual_code, "depth": len(widths)}))

    def _tidy(self, genome: Genome) -> Genome:
        """Unused layers follow the last one in use: a fair start, should the network grow."""
        genes, depth = genome.genes, len(_layers(genome))
        idle: dict[str, Gene] = {} if depth else {"channels": _CHANNELS[0]}
        for at in range(depth, _DEPTH):
            idle[f"width{at}"] = genes[f"width{depth - 1}"] if depth else _WIDTHS[0]
            idle[f"activation{at}"] = genes[f"activation{depth - 1}"] if depth else "silu"
        if genes["kind"] == "plain":
            idle["strength"] = STRENGTHS[0]
        if genes["criterion"] == "cross-entropy" and genes["output"] != "sigmoid":
            idle["criterion"] = "squared"
        if depth and self.study.image and genes["output"] == "linear":
            idle["output"] = "clipped"  # as pixels are when they are written
        return genome.changed(**idle)


def _layers(genome: Genome) -> range:
    return range(int(genome.genes["depth"]))
