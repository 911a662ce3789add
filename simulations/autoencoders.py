"""Autoencoders beside what pooling the rows would give, scored from `predict` on a test file.

    python simulations/autoencoders.py reconstruct DATA... --width 4 [--scale standard]
    python simulations/autoencoders.py detect DATA...
    python simulations/autoencoders.py scarce DATA... --width 16 --labels 100

Each DATA is a folder with train.csv[.gz] and test.csv[.gz], one CSV file of which a third is kept
for the test, or for `reconstruct` the folder of Fashion-MNIST's idx files. Runs have 5 iid sites.
"""

import argparse
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import fednas


def split(path, given):
    if path.is_file():
        table = pd.read_csv(path)
        classes = table[given.target] if given.what != "reconstruct" else None
        return train_test_split(table, test_size=1 / 3, random_state=0, stratify=classes)
    if images := sorted(path.glob("*-images-idx3-ubyte.gz"), reverse=True):
        raw = (gzip.decompress(one.read_bytes()) for one in images)
        return [np.frombuffer(one, np.uint8, offset=16).reshape(-1, 28, 28) for one in raw]
    return [pd.read_csv(next(path.glob(f"{name}.csv*"))) for name in ("train", "test")]


def search(train, given, **options):
    """The model, with the seconds that it took on the clock and on the processor."""
    shared = {"test_fraction": 0, "compress": False, "seed": given.seed, "effort": given.effort}
    started = np.array([time.perf_counter(), time.process_time()])
    with tempfile.TemporaryDirectory() as out:
        result = fednas.simulate(train, out=out, time_limit=given.time_limit, **shared | options)
        clock, processor = [time.perf_counter(), time.process_time()] - started
        took = f"{clock:.0f} s, {processor:.0f} s of processor, {result.summary['rounds']} rounds"
        return result.model, f"{took}; {result.summary['model']['description']}"


def reconstruct(train, test, given):
    is_table = isinstance(train, pd.DataFrame)
    if is_table:
        train, test = (
            one.drop(columns=given.target).select_dtypes("number") for one in (train, test)
        )
    scale = {"error_scale": given.scale} if is_table else {}
    model, story = search(train, given, task="reconstruct", code_width=given.width, **scale)
    cleaned = model.predict(test)
    if is_table:
        units = train.std(ddof=0).replace(0, 1) if given.scale == "standard" else 1
        train, test, cleaned = train / units, test / units, cleaned[train.columns] / units
        filled = [one.fillna(train.mean()) for one in (train, test)]
    else:
        train, test = filled = [one.reshape(len(one), -1) / 255 for one in (train, test)]
        cleaned = cleaned.filter(like="pixel_")
    pca = PCA(given.width, svd_solver="covariance_eigh").fit(filled[0])
    ours, theirs = (
        np.nanmean(np.square(np.asarray(one) - np.asarray(test)))
        for one in (cleaned, pca.inverse_transform(pca.transform(filled[1])))
    )
    return ours / theirs, f"MSE {ours:.4g}, pooled PCA {theirs:.4g}; {story}"


def detect(train, test, given):
    strange, (train, test) = (
        test[given.target],
        (one.drop(columns=given.target) for one in (train, test)),
    )
    model, story = search(train, given, task="detect")
    found = model.predict(test)
    ours = roc_auc_score(strange, found["score"])
    forests = (IsolationForest(random_state=seed).fit(train) for seed in range(5))
    theirs = np.mean([roc_auc_score(strange, -one.score_samples(test)) for one in forests])
    flagged = f"flagged {found['prediction'].mean():.1%}"
    return (
        ours - theirs,
        f"AUROC {ours:.3f}, pooled IsolationForest {theirs:.3f}, {flagged}; {story}",
    )


def scarce(train, test, given):
    train = train.sample(frac=1, random_state=given.seed, ignore_index=True)
    train[given.target] = train[given.target].astype(str).where(train.index < given.labels)
    scores = []
    for width in given.width, None:
        model, _ = search(train, given, target=given.target, task="classify", code_width=width)
        called = model.predict(test)["prediction"].astype(str)
        scores.append((called == test[given.target].astype(str)).mean())
    return scores[0] - scores[1], "accuracy {:.1%} with a code, {:.1%} without".format(*scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["reconstruct", "detect", "scarce"])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--target", default="target")
    parser.add_argument("--width", type=int, default=4)
    parser.add_argument("--scale", default="raw")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--time-limit", type=float)
    given = parser.parse_args()
    figures = []
    for path in given.data:
        figure, line = globals()[given.what](*split(path, given), given)
        figures.append(figure)
        print(f"{path.name}: {figure:.3f}: {line}", flush=True)
    print(f"mean {'ratio' if given.what == 'reconstruct' else 'lead'}: {np.mean(figures):.3f}")
