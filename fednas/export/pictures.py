"""An autoencoder's cleaned images, as PNG files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fednas.data.images.catalogue import PATH
from fednas.errors import UsageError
from fednas.export.card import ModelCard


def check_folder(card: ModelCard, folder: Path) -> None:
    if card.task != "reconstruct" or not card.image:
        raise UsageError("Only a model that reconstructs images can write any. Drop --images.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"--images {folder} exists. Choose a new or empty folder.")


def saving(frames: Iterable[pd.DataFrame], card: ModelCard, folder: Path) -> Iterator[pd.DataFrame]:
    """Passes `predict`'s frames on. A file has its source's path, or else its row's number."""
    assert card.image is not None
    done = 0
    for frame in frames:
        values = frame.filter(regex="^pixel_").to_numpy().reshape(-1, *card.image.shape)
        pictures = np.moveaxis(np.rint(values * 255).astype(np.uint8), 1, 3)
        names = frame[PATH] if PATH in frame else (f"{done + at:06}" for at in range(len(frame)))
        for name, picture in zip(names, pictures, strict=True):
            path = folder / f"{name.removesuffix('.png')}.png"
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(path)
            except OSError as error:
                raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
        done += len(frame)
        yield frame
