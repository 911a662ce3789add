"""A trained model as a plain PyTorch module."""

import functools

import torch
from torch import Tensor, nn

from fednas.model import TrainedModel
from fednas.networks.layer import Pass, on_device
from fednas.networks.pixels import Pixels
from fednas.tasks import Detect, Reconstruct


class Module(nn.Module):
    """From raw rows to calibrated logits, predictions in the target's units, cleaned rows in
    the form of the input, or anomaly scores.

    A table is [rows, len(model.features)], best as float64: NaN for a missing cell, and for a
    category its position in the schema, or -1 if it is unseen. Images are
    [rows, channels, height, width], from 0 to 255, in the study's format.
    """

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self._model = model
        self.weights = nn.ParameterDict(
            {
                name.replace(".", "_"): nn.Parameter(torch.tensor(values))
                for name, values in model.network.tensors(model.weights).items()
            }
        )

    def forward(self, rows: Tensor) -> Tensor:
        model, device = self._model, rows.device
        if model.features:
            width = len(model.features.scaled.terms.columns)
            table = torch.full((len(rows), width), torch.nan, dtype=torch.float64)
            table[:, model.columns] = rows.cpu().double()
            rows = model.features.prepare(table).to(device)
        weights = {
            name: self.weights[name.replace(".", "_")][None] for name in model.network.shapes()
        }
        forward, task = functools.partial(model.network.forward, run=Pass(weights)), model.task
        if isinstance(task, Detect):
            return task.errors(forward, rows[None])[0].nansum(1)
        outputs = forward(rows[None])[0]
        if not isinstance(task, Reconstruct):
            return task.predictions(outputs)
        if isinstance(task.reader, Pixels):
            return (outputs * task.reader.scale + task.reader.centre).clamp(0, 255).view(rows.shape)
        assert model.features is not None
        scaled = model.features.scaled
        centre, scale = (on_device(one, device) for one in (scaled.centre, scaled.scale))
        return task.reader.restore(outputs).double() * scale + centre
