"""The layers that lead from a code back to an image."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from fednas.networks.convolution import Size
from fednas.networks.layer import Layer, Pass


class Unflatten(Layer):
    kind: Literal["unflatten"] = "unflatten"
    rearranges = True
    size: Size

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        return values.unflatten(2, (-1, *self.size))


class Unfold(Layer):
    """Lays the channels at each place out as a square of pixels, and cuts the image to size."""

    kind: Literal["unfold"] = "unfold"
    rearranges = True
    side: PositiveInt
    size: Size

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        if values.dim() != 5:  # or it would lay out rows
            raise ValueError("Request refused: only maps can be unfolded.")
        return functional.pixel_shuffle(values, self.side)[..., : self.size[0], : self.size[1]]
