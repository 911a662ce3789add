"""`Model` and `fednas predict`, on small graphs whose answers can be worked out by hand."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper
from typer.testing import CliRunner

import fednas.cli.predict  # noqa: F401
from fednas.cli import app
from fednas.errors import UsageError
from fednas.export.card import METADATA_KEY, ModelCard
from fednas.export.model import Model
from tests.data.tables import load, patients


def export(study, feature, positive=None):
    """A model that predicts its one input, or the second class where that input is above 50."""
    card = ModelCard.for_model(study, [feature], positive)
    [column], node, info = card.columns, helper.make_node, helper.make_tensor_value_info
    if column.categories:  # the index of the category, -2 if missing and -1 if unseen
        keys = [*column.categories, ""]
        values = [*map(float, range(len(keys) - 1)), -2.0]
        lookup = {"keys_strings": keys, "values_floats": values, "default_float": -1.0}
        nodes = [node("LabelEncoder", [feature], ["v"], domain="ai.onnx.ml", **lookup)]
    else:
        nodes = [node("Identity", [feature], ["v"])]
    nodes += [node("Cast", ["v"], ["x"], to=TensorProto.DOUBLE), node("Squeeze", ["x", "1"], ["y"])]
    constants = [helper.make_tensor("1", TensorProto.INT64, [1], [1])]
    outputs = [info("y", TensorProto.DOUBLE, [None])]
    if card.classes:
        nodes += [
            node("Cast", ["x"], ["f"], to=TensorProto.FLOAT),
            node("Concat", ["f", "f"], ["pair"], axis=1),
            node("Mul", ["pair", "w"], ["scaled"]),
            node("Add", ["scaled", "b"], ["p"]),
            node("ArgMax", ["p"], ["best"], axis=1, keepdims=0),
            node("Gather", ["classes", "best"], ["label"]),
        ]
        constants += [
            helper.make_tensor("w", TensorProto.FLOAT, [2], [-0.01, 0.01]),
            helper.make_tensor("b", TensorProto.FLOAT, [2], [1, 0]),
            helper.make_tensor("classes", TensorProto.STRING, [2], list(card.classes)),
        ]
        outputs = [info("label", TensorProto.STRING, [None]), info("p", TensorProto.FLOAT, None)]
    kind = TensorProto.STRING if column.categories else TensorProto.DOUBLE
    graph = helper.make_graph(nodes, "g", [info(feature, kind, [None, 1])], outputs, constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 2)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    return model.SerializeToString()


def echo(source, feature, **options):
    return Model(export(load(source, **{"target": "income"} | options).study, feature))


def predict(*arguments):
    return CliRunner().invoke(app, ["predict", *map(str, arguments)])


@pytest.fixture
def run(tmp_path):
    frame = patients().assign(ill=["-1", "=cmd(), x"] * 30)
    (tmp_path / "model.onnx").write_bytes(export(load(frame).study, "age"))
    (tmp_path / "new.csv").write_text("other,AGE\nx,25\ny,75\n")
    return tmp_path


@pytest.mark.parametrize(
    "labels", [(-1, 1), (0.5, 2.0), (False, True), ("no", "yes"), ("1", "2"), ("007", "010")]
)
def test_predictions_equal_the_users_labels(labels):
    frame = patients(9000).assign(age=np.arange(9000) % 2 * 50 + 25, ill=list(labels) * 4500)
    frame.index += 100
    result = Model(export(load(frame).study, "age")).predict(frame[["age"]])
    assert (result.prediction == frame.ill).all()
    assert result.prediction.dtype == frame.ill.dtype
    np.testing.assert_allclose(result.iloc[:2, 1:], [[0.75, 0.25], [0.25, 0.75]], atol=1e-6)


def test_the_positive_class_travels_with_the_model():
    study = load(patients()).study
    assert [Model(export(study, "age", at)).ranked_classes for at in (0, 1)] == [[0], [1]]


def test_categories_are_matched_loosely_and_unseen_ones_counted(caplog):
    rows = pd.DataFrame({"town": [" zürich", "LE  MANS", None, "Oslo", "Bergen"]})
    assert echo(patients(), "town").predict(rows).prediction.tolist() == [1, 0, -2, -1, -1]
    assert "'town' has an unseen category in 2 rows" in caplog.text


def test_a_code_is_found_again_after_pandas_has_dropped_its_zeros():
    model = echo(patients().assign(code=["007", "010"] * 30), "code")
    assert model.predict(pd.DataFrame({"code": [10, 7]})).prediction.tolist() == [1, 0]
    assert model.predict(pd.DataFrame({"code": ["007", "7"]})).prediction.tolist() == [0, -1]


def test_predict_repeats_what_training_did_to_cells(tmp_path):
    patients().to_csv(tmp_path / "train.csv", index=False, date_format="%d/%m/%Y")
    (tmp_path / "new.csv").write_text("seen,age\n03/04/1970,-200\n")
    dates, ages = (echo(tmp_path / "train.csv", name, missing="-200") for name in ("seen", "age"))
    assert dates.predict(tmp_path / "new.csv").prediction[0] == 92
    assert dates.predict(tmp_path / "new.csv", date_order="mdy").prediction[0] == 62
    assert np.isnan(ages.predict(tmp_path / "new.csv").prediction[0])


@pytest.mark.parametrize(
    ("content", "ages"),
    [
        ('age\n1\n""\n\nNA\n2\n\n', [1, np.nan, np.nan, np.nan, 2]),
        ("age,other\n1,a\nNA,NA\n,\n\n2,b\n,\n", [1, np.nan, 2]),
        ("first,age,other\n,1,a\n,,b\n,,\nTotal,1,\n", [1, np.nan]),
        ("age\n1,5\n2,25\n", [1.5, 2.25]),
    ],
)
def test_a_row_of_missing_values_gets_its_prediction(content, ages, tmp_path):
    (tmp_path / "new.csv").write_text(content)
    np.testing.assert_array_equal(
        echo(patients(), "age").predict(tmp_path / "new.csv").prediction, ages
    )


def test_unnamed_columns_are_found_with_or_without_the_target():
    array = np.random.default_rng(0).normal(size=(30, 4))
    model = echo(array, "x2", target=0)
    for rows in array, array[:, 1:], (array[:, 1:], array[:, 0]):
        np.testing.assert_array_equal(model.predict(rows).prediction, array[:, 2])
    with pytest.raises(UsageError, match="2 columns without names"):
        model.predict(array[:, 2:])


def test_labelled_rows_come_with_their_targets():
    predictions, targets = echo(patients(), "age").predict_labelled(patients())
    known = patients().dropna()
    assert predictions.prediction.tolist() == known.age.tolist()
    assert targets.tolist() == known.income.tolist()


def test_the_card_holds_no_run_options_and_states_the_form_of_inputs(tmp_path):
    patients().to_csv(tmp_path / "a.csv", index=False)
    studies = load(patients()).study, load(tmp_path / "a.csv", seed=3, sites=2).study
    one, other = (ModelCard.for_model(study, ["seen"]).model_dump_json() for study in studies)
    assert one == other and len(one) < 250
    assert "days since 1970-01-01" in one


def test_the_command_writes_no_formula_and_keeps_negative_numbers(run):
    result = predict(run, run / "new.csv", "--out", run / "out" / "p.csv")
    assert result.exit_code == 0
    header, *rows = csv.reader(io.StringIO((run / "out" / "p.csv").read_text()))
    assert header == ["prediction", "p_-1", "p_=cmd(), x"]
    assert [row[0] for row in rows] == ["-1", "'=cmd(), x"]
    assert float(rows[0][1]) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("other,weight\nx,1\n", "lacks the column 'age'"),
        ("other,age\nx,1\ny,old\n", "'age' should hold numbers.* line 3"),
        ("other,age\nx,1\ny,2,3\nz,4\n", "broken row.* line 3"),
        ("other,age\nx,1\nNew York\nz,4\n", "broken row.* line 3"),
    ],
)
def test_the_command_writes_nothing_unless_it_can_answer_every_row(run, content, cause):
    (run / "new.csv").write_text(content)
    with pytest.raises(UsageError, match=cause):
        raise predict(run, run / "new.csv", "--out", run / "p.csv").exception
    assert not (run / "p.csv").exists()


def test_a_long_file_is_answered_in_pieces_with_one_header_and_one_count(run, monkeypatch, caplog):
    monkeypatch.setattr("fednas.data.sources.PIECE_BYTES", 4000)
    (run / "model.onnx").write_bytes(export(load(patients(), target="income").study, "town"))
    (run / "new.csv").write_text("town,age\n" + "Zürich,1\nOslo,2\nLe Mans,3\n" * 1000)
    assert predict(run, run / "new.csv").stdout == "prediction\n" + "1\n-1\n0\n" * 1000
    assert caplog.text.count("unseen") == caplog.text.count("in 1,000 rows") == 1
    with (run / "new.csv").open("a") as file:
        file.write("Oslo,2,3\n")
    result = predict(run, run / "new.csv")
    assert "line 3002" in str(result.exception) and not result.stdout


@pytest.mark.parametrize("name", ["new.csv", "model.onnx"])
def test_the_command_overwrites_neither_data_nor_model(run, name):
    assert "would overwrite" in str(predict(run, run / "new.csv", "--out", run / name).exception)


def test_what_is_no_model_is_said_to_be_none(run):
    with pytest.raises(UsageError, match="not a model made by fednas"):
        Model.load(run / "new.csv")
    (run / "model.onnx").rename(run / "study.toml")
    with pytest.raises(UsageError, match="no model yet"):
        Model.load(run)


def test_predict_imports_nothing_that_trains(run):
    script = (
        "import atexit, sys; from fednas.cli import main;"
        "atexit.register(lambda: print({'torch', 'onnx', 'sklearn', 'flwr'} & set(sys.modules)));"
        "main()"
    )
    command = [sys.executable, "-c", script, "predict", run / "model.onnx", run / "new.csv"]
    output = subprocess.check_output(command, text=True).splitlines()
    assert (len(output), output[-1]) == (4, "set()")
