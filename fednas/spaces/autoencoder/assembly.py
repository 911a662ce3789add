"""From an autoencoder's genes to its layers.

Encoder and decoder are each a linear map plus a deep branch that starts near zero. With principal
components in the linear maps, every network therefore starts as good as PCA.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fednas.networks.autoencoding import Code, Columns, Output, Shrink
from fednas.networks.convolution import Conv, Flatten, Pool, Size, reduced
from fednas.networks.dense import Activation, Dense
from fednas.networks.kinds import Mask, Noise, SparseCode, VariationalCode
from fednas.networks.network import AnyLayer, Contractive, Network, Refill, Sum
from fednas.networks.upsampling import Unflatten, Unfold
from fednas.spaces.autoencoder.subject import Subject
from fednas.study.image_format import ImageFormat

Genes = Mapping[str, Any]

PROJECT, RESTORE = "project", "restore"  # the linear maps
DOUBLED = "_doubled"  # ends the name of a layer that gives a variational code its two moments
STRENGTHS = (1, 2, 3, 4)

_NOISE = {1: 0.1, 2: 0.25, 3: 0.5, 4: 0.75}  # standard deviations
_HIDDEN = {1: 0.05, 2: 0.15, 3: 0.3, 4: 0.45}  # the share that a mask hides
_PENALTY = {1: 0.003, 2: 0.01, 3: 0.03, 4: 0.1}
_FAINT_GAIN = 0.05
_PATCHES = 7  # along an image's longer side
_SMALL_SIDE = 40


@dataclass(frozen=True)
class Assembly:
    subject: Subject
    image: ImageFormat | None

    def network(self, genes: Genes, shrink: float | None = None) -> Network:
        reader = self.subject.task.reader
        encoder = self._encoder(genes)
        if genes["kind"] == "contractive":
            encoder = Contractive(layers=(encoder,), weight=_PENALTY[genes["strength"]])
        body = (*self._corruption(genes), encoder, self._code(genes), self._decoder(genes))
        layers: tuple[AnyLayer, ...] = (*body, self._output(genes))
        if isinstance(reader, Columns):
            layers = (Refill(layers=layers),)
        return Network(layers=(reader, *layers, *([Shrink(factor=shrink)] if shrink else [])))

    def _encoder(self, genes: Genes) -> AnyLayer:
        values, depth = self.subject.task.outputs, genes["depth"]
        suffix = DOUBLED if genes["kind"] == "variational" else ""
        outputs = genes["code"] * (2 if suffix else 1)
        linear: AnyLayer = Dense(name=PROJECT + suffix, inputs=values, outputs=outputs)
        if self.image:
            linear = Network(layers=(Flatten(), linear))
        if not depth:
            return linear
        layers, width = self._from_image(genes) if self.image else ([], values)
        for at in range(depth):
            layers += _hidden(f"encoder{at}", width, genes, at)
            width = genes[f"width{at}"]
        last = Dense(name=f"code{depth}{suffix}", inputs=width, outputs=outputs, gain=_FAINT_GAIN)
        return Sum(layers=(Network(layers=(*layers, last)), linear))

    def _decoder(self, genes: Genes) -> AnyLayer:
        values, depth = self.subject.task.outputs, genes["depth"]
        linear = Dense(name=RESTORE, inputs=genes["code"], outputs=values)
        if not depth:
            return linear
        layers = _hidden(f"spread{depth}", genes["code"], genes, depth - 1)
        for at in reversed(range(depth - 1)):
            layers += _hidden(f"decoder{at}", genes[f"width{at + 1}"], genes, at)
        if self.image:
            layers += self._to_image(genes)
        else:
            layers += [Dense(name="out", inputs=genes["width0"], outputs=values, gain=_FAINT_GAIN)]
        return Sum(layers=(Network(layers=tuple(layers)), linear))

    def _from_image(self, genes: Genes) -> tuple[list[AnyLayer], int]:
        """Two strided convolutions and a pool; and how many values they leave."""
        colours, size, stride, grid = self._geometry()
        channels, bend = genes["channels"], Activation(function=genes["activation0"])
        stem = Conv(
            name="stem", size=size, inputs=colours, outputs=channels, kernel=5, stride=stride
        )
        down = Conv(
            name="down", size=reduced(size, stride), inputs=channels, outputs=2 * channels, stride=2
        )
        pool = Pool(window=(min(2, grid[0]), min(2, grid[1])))
        return [stem, bend, down, pool, bend, Flatten()], 2 * channels * math.prod(reduced(grid, 2))

    def _to_image(self, genes: Genes) -> list[AnyLayer]:
        """Convolutions on the coarse grid, whose last gives every pixel of each of its places."""
        colours, size, stride, grid = self._geometry()
        channels, bend = genes["channels"], Activation(function=genes["activation0"])
        pixels = colours * (2 * stride) ** 2
        return [
            Dense(name="grid", inputs=genes["width0"], outputs=channels * math.prod(grid)),
            bend,
            Unflatten(size=grid),
            Conv(name="up", size=grid, inputs=channels, outputs=4 * channels),
            bend,
            Conv(name="out", size=grid, inputs=4 * channels, outputs=pixels, gain=_FAINT_GAIN),
            Unfold(side=2 * stride, size=size),
            Flatten(),
        ]

    def _geometry(self) -> tuple[int, Size, int, Size]:
        assert self.image is not None
        size = self.image.height, self.image.width
        stride = 2 if max(size) <= _SMALL_SIDE else 4
        return self.image.channels, size, stride, reduced(size, 2 * stride)

    def _corruption(self, genes: Genes) -> list[AnyLayer]:
        if genes["kind"] == "denoising":
            return [Noise(spread=_NOISE[genes["strength"]])]
        if genes["kind"] != "masked":
            return []
        if isinstance(reader := self.subject.task.reader, Columns):
            units = reader.sources
        else:
            colours, size, *_ = self._geometry()
            down, across = np.indices(size) // math.ceil(max(size) / _PATCHES)
            units = np.tile((down * _PATCHES + across).ravel(), colours)
        share = _HIDDEN[genes["strength"]]
        return [Mask(share=share, units=int(units.max()) + 1, unit_of_value=units)]

    def _code(self, genes: Genes) -> Code | SparseCode | VariationalCode:
        width, weight = genes["code"], _PENALTY[genes["strength"]]
        if genes["kind"] == "sparse":
            return SparseCode(width=width, threshold=_NOISE[genes["strength"]], weight=weight)
        if genes["kind"] == "variational":
            # As under a Gaussian likelihood whose variance is a few times the penalty.
            return VariationalCode(width=width, weight=8 * weight / self.subject.columns)
        return Code(width=width)

    def _output(self, genes: Genes) -> Output:
        low, high = self.subject.low, self.subject.high
        if genes["output"] == "linear":
            reach = np.where(high > low, np.float32(1e4), np.float32(0))
            low, high = low - reach, high + reach
        return Output(
            low=low, high=high, sigmoid=genes["output"] == "sigmoid", loss=genes["criterion"]
        )


def _hidden(name: str, inputs: int, genes: Genes, at: int) -> list[AnyLayer]:
    dense = Dense(name=name, inputs=inputs, outputs=genes[f"width{at}"])
    return [dense, Activation(function=genes[f"activation{at}"])]
