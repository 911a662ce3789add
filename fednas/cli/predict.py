"""`fednas predict`: a model's answers for new rows."""

import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from fednas.cli import app
from fednas.cli.options import study_flags
from fednas.errors import UsageError
from fednas.files import write_whole
from fednas.study import Study
from fednas.study.data_options import ReadingOptions


@app.command()
@study_flags(ReadingOptions)
def predict(
    run: Annotated[Path, typer.Argument(help="A run's folder, or a model.onnx.")],
    data: Annotated[Path, typer.Argument(help="Images, or a table with the columns that it uses.")],
    out: Annotated[
        Path | None, typer.Option(help="The CSV file to write. By default, standard output.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="A new folder for an autoencoder's cleaned images.")
    ] = None,
    *,
    study: Study,
) -> None:
    """Write a prediction for each row of DATA, in order."""
    from fednas.data.writing import to_csv
    from fednas.export.model import Model

    model = Model.load(run)
    sources = [data, run, *(run.iterdir() if run.is_dir() else ())]
    kept = (path for path in sources if path == data or path.suffix != ".csv")
    if out and out.resolve() in (path.resolve() for path in kept):
        raise UsageError(f"--out {out} would overwrite the data or the run. Choose another file.")
    reading = study.model_dump(include=set(ReadingOptions.model_fields), exclude_unset=True)
    frames = model.stream(data, **reading)
    if images:
        from fednas.export import pictures

        pictures.check_folder(model.card, images)
        frames = pictures.saving(frames, model.card, images)
    parts = (to_csv(frame, header=not at) for at, frame in enumerate(frames))
    try:
        if out and (out.is_file() or not out.exists()):
            out.parent.mkdir(parents=True, exist_ok=True)
            write_whole(out.resolve(), parts)
            return
        # A pipe or a device cannot be replaced, and still gets every row or none.
        with tempfile.TemporaryFile() as spool:
            spool.writelines(parts)
            spool.seek(0)
            with out.open("wb") if out else nullcontext(sys.stdout.buffer) as sink:
                shutil.copyfileobj(spool, sink)
    except BrokenPipeError:
        raise  # the reader has seen enough, which typer takes quietly
    except OSError as error:
        where = out or "the predictions"
        raise UsageError(f"Cannot write {where}: {error.strerror}. Choose another --out.") from None
