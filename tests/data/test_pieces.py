"""A file read in pieces gives what it gives when read whole, wherever the cuts fall."""

import gzip

import numpy as np
import pandas as pd
import pytest

from fednas.data import frames, sources
from fednas.data.encoding import encode_inputs
from fednas.data.findings import require_settled
from fednas.errors import UsageError
from fednas.study.schema import Column, Schema
from tests.data.tables import load, patients

FRAME = patients(900)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()
NOTES = FRAME.assign(notes=['Said "ouch",\n1,2,3,4,5,6\n1,2,3,4,5,6\nand left', ""] * 450)

FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": FRAME.to_parquet(),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "windows": FRAME.to_csv(index=False, lineterminator="\r\n").encode("cp1252"),
    "old mac": FRAME.to_csv(index=False, lineterminator="\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "cells that span lines": NOTES.to_csv(index=False),
    "a stray quotation mark": CLEAN.replace(",yes\n", ",5'10\"\n", 1),
    "pasted together": "Export\n\n"
    + "Next ward\n".join("\n".join([HEADER, *ROWS[at : at + 9], ""]) for at in range(0, 900, 9)),
    "totals and blanks": CLEAN + "Total,5000,,,31\n" + ",,,,\n" * 3000,
}


def read(path, schema, *, whole):
    """How many pieces there were, and each row's line and inputs."""
    parts = []
    for table in sources.read_tables(path, schema, held_out=True, whole=whole):
        inputs = encode_inputs(table, schema.columns, np.arange(len(table)))
        require_settled(table.findings)
        assert not table.broken
        parts.append(np.column_stack([table.lines, *inputs]))
    return len(parts), np.concatenate(parts)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_BYTES", 9000)
    monkeypatch.setattr(frames, "_LEAST_BATCH", 1)
    return tmp_path / "new.data"


@pytest.fixture(scope="module")
def study():
    return load(FRAME).study


@pytest.mark.parametrize("form", FORMS)
def test_pieces_have_the_rows_and_lines_of_the_whole(form, path, study):
    path.write_bytes(content.encode() if isinstance(content := FORMS[form], str) else content)
    pieces, rows = read(path, study, whole=False)
    assert pieces > 2 or form == "utf-16"
    np.testing.assert_array_equal(rows, read(path, study, whole=True)[1])
    np.testing.assert_array_equal(rows[:, 2], FRAME.income)


def test_a_column_that_falls_empty_keeps_its_place_in_a_file_without_header(path):
    column = Column(name="column_2", kind="number")
    schema = Schema(header=False, target="column_1", width=3, columns=(column,))
    path.write_text("0,7,1\n" * 3000 + "0,7,\n" * 6000)
    assert set(read(path, schema, whole=False)[1][:, 1]) == {7}


@pytest.mark.parametrize(
    ("kind", "early", "late", "setting"),
    [
        ("date", "03/04/2020", "03/15/2020", {"date_order": "mdy"}),
        ("number", "1.234", "1.234,5", {"decimal": "comma"}),
    ],
)
def test_late_rows_cannot_show_in_silence_that_early_ones_were_misread(
    kind, early, late, setting, path
):
    schema = Schema(columns=(Column(name="x", kind=kind),), date_order="dmy")
    pd.DataFrame({"x": [early] * 4000 + [late], "y": 1}).to_csv(path, index=False)
    with pytest.raises(UsageError, match=r"line 4002.*rows above were read as with --d"):
        read(path, schema, whole=False)
    told = read(path, schema.model_copy(update=setting), whole=False)[1]
    np.testing.assert_array_equal(told, read(path, schema, whole=True)[1])
