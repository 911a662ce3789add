"""A code that is learnt as a feature of a supervised search."""

import numpy as np
import pandas as pd
import torch

from fednas.data import load_simulation
from fednas.export.graph import to_onnx
from fednas.export.model import Model
from fednas.export.module import Module
from fednas.rows import TEST, UNLABELLED
from fednas.study import Study
from tests.autoencoding.samples import factors
from tests.support import profiled


def test_rows_without_labels_sharpen_the_code_and_the_exported_file_computes_it():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1200)
    table = pd.DataFrame(0.25 * cause[:, None] * rng.choice([-1, 1], 100)).add_prefix("x")
    table = (table + rng.normal(size=table.shape)).assign(y=np.where(cause > 0, "up", "down"))
    table.loc[25:, "y"] = None
    fresh, rows = table[1000:], torch.tensor(table.iloc[1000:, :100].to_numpy())

    def likeness(space):
        code = space.features.prepare(rows)[:, len(space.features.scaled.terms)]
        return abs(np.corrcoef(code, cause[1000:])[0, 1])

    options = {"code_width": 1, "effort": 0.01, "without": "formulas", "test_fraction": 0}
    few, many = (profiled(table[:count], **options)[0] for count in (25, 1000))
    assert likeness(many) > max(0.87, likeness(few) + 0.05)

    genome = many.favourites()[0]
    assert many.inputs(genome) == ["learnt code 1"]
    model = many.model(genome, 10 * many.start(many.network(genome), None))
    exported = Model(to_onnx(model, many.study)).predict(fresh)
    expected = Module(model)(rows).softmax(1).detach()
    np.testing.assert_allclose(exported[["p_down", "p_up"]], expected, atol=1e-5)


def test_no_row_of_a_tested_person_teaches_the_code():
    table = factors(400, 4).assign(person=np.arange(400) // 4, y=[1.5, None, 2.5, None] * 100)
    study = Study.of({"target": "y", "task": "regress", "code_width": 2, "group": "person"})
    for site in load_simulation([table], study).sites:
        tested, teaching = (set(site.groups[site.folds == fold]) for fold in (TEST, UNLABELLED))
        assert tested and teaching and tested.isdisjoint(teaching)
