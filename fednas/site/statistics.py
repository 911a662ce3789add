"""A site's answers to requests for statistics. Each is a sum over its rows."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fednas.features.table import USUAL
from fednas.requests.statistics import TARGET, Additive, Census, Histogram, Moments, Products
from fednas.rows import FOLDS, SiteRows
from fednas.site.sampling import Rows
from fednas.site.store import in_chunks


def census(part: Census, site: SiteRows, learning: Rows, test: Rows) -> Tensor:
    folds = np.bincount(site.folds[learning], minlength=FOLDS)
    labels = site.targets[learning] if part.classes else np.zeros(0, int)
    classes = np.bincount(labels, minlength=part.classes)
    return torch.tensor([*folds, len(test), *classes], dtype=torch.float64)


def add_up(part: Histogram | Moments | Products | Additive, site: SiteRows, rows: Rows) -> Tensor:
    total = torch.zeros(part.size(), dtype=torch.float64)
    for table, targets in _tables(part, site, rows):
        match part:
            case Histogram():
                total += _histogram(part, table, targets)
            case Moments():
                total += _moments(part, table)
            case Products():
                total += _products(part, table, targets)
            case Additive():
                total += _additive(part, table, targets)
    return total


def _tables(
    part: Histogram | Moments | Products | Additive, site: SiteRows, rows: Rows
) -> Iterator[tuple[Tensor, Tensor]]:
    terms = part.terms if isinstance(part, Histogram | Additive) else part.scaled.terms
    width = part.knots.size if isinstance(part, Additive) else len(terms)
    for chunk in in_chunks(rows, max(site.inputs[0].size, width)):
        table = torch.from_numpy(site.inputs[chunk]).flatten(1).double()  # pixels are columns too
        targets = torch.from_numpy(site.targets[chunk])
        if (terms.columns == TARGET).any():
            table = torch.cat([table, targets[:, None]], dim=1)
        yield table, targets


def _histogram(part: Histogram, table: Tensor, targets: Tensor) -> Tensor:
    values = part.terms.evaluate(table).T.contiguous()
    edges = torch.tensor(part.edges).squeeze(0)
    count = part.edges.shape[1]
    bins = (
        torch.searchsorted(edges, values).clamp_(max=count - 1).masked_fill_(values.isnan(), count)
    )
    amounts = torch.ones(len(table), 1)
    if part.task:
        amounts = torch.cat([amounts, part.task.encode(part.task.prepare(targets))], dim=1)
    if part.noise:
        amounts = amounts.nan_to_num_().clamp_(-1, 1)
    sums = torch.zeros(len(values), amounts.shape[1], count + 1, dtype=torch.float64)
    index = bins[:, None].expand(-1, amounts.shape[1], -1)
    return sums.scatter_add_(2, index, amounts.T.double().expand_as(index)).mT.ravel()


def _moments(part: Moments, table: Tensor) -> Tensor:
    values = part.scaled.evaluate(table).double().clamp_(-1, 1)
    missing = values.isnan().sum(0)
    return torch.cat([len(table) - missing, missing, values.nansum(0), values.square().nansum(0)])


def _products(part: Products, table: Tensor, targets: Tensor) -> Tensor:
    values = part.scaled.evaluate(table).nan_to_num_().clamp_(-USUAL, USUAL)
    signed = (values * torch.tensor(part.signs)).T.contiguous()
    buckets = torch.zeros(part.buckets, len(table)).index_add_(
        0, torch.tensor(part.bucket_of), signed
    )
    if part.task:
        weights = part.task.encode(part.task.prepare(targets)) @ torch.tensor(part.contrast)
        buckets *= weights.clamp(-USUAL, USUAL)
    return (buckets @ values).ravel()


def _additive(part: Additive, table: Tensor, targets: Tensor) -> Tensor:
    knots = torch.tensor(part.knots)
    middle = knots[:, knots.shape[1] // 2, None]
    span = (knots[:, -1:] - knots[:, :1]).clamp(min=1e-300)
    values = ((part.terms.evaluate(table).T - middle) / span).float().nan_to_num_(0, 2, -2)
    knots = ((knots - middle) / span).float()
    ramps = (values[:, None] - knots[:, :-1, None]).div_(knots.diff().clamp(min=1e-9)[:, :, None])
    ramps = ramps.clamp_(0, 1).sub_(0.5)  # [terms, ramps, rows], centred to spare float32
    encoded = part.task.encode(part.task.prepare(targets))
    base = torch.cat([torch.ones(1, len(table)), ramps[: part.base].flatten(0, 1), encoded.T])
    candidates = ramps[part.base :]
    products = [base.double() @ base.T.double(), candidates @ base.T, candidates @ candidates.mT]
    return torch.cat([product.ravel() for product in products])
