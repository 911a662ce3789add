"""Live progress on standard error, and the closing summary on standard output."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
from rich.filesize import decimal

_LINE_EVERY = 10.0  # seconds, where there is no terminal to redraw
_MOST_NAMES = 30


@contextmanager
def progress(
    run: Path, time_limit: float | None = None
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields the function to call with each round's event."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("reading the data", total=1)
        shown: tuple[str, float] = ("", 0.0)

        def show(event: dict[str, Any]) -> None:
            nonlocal shown
            line = _status(event, time_limit)
            bar.update(task, completed=event["done"], description=line)
            due = event["stage"] != shown[0] or time.monotonic() - shown[1] > _LINE_EVERY
            if due and not console.is_terminal:
                typer.echo(line, err=True)
                shown = event["stage"], time.monotonic()

        try:
            yield show
        except KeyboardInterrupt:
            if (run / "study.toml").exists():
                typer.echo(f"Stopped. Go on with: fednas resume {run}", err=True)
            raise typer.Exit(130) from None


def _status(event: dict[str, Any], time_limit: float | None) -> str:
    parts = [f"{event['stage']}, round {event['round']}"]
    if event["score"] is not None:
        parts.append(f"best validation {event['metric']} {event['score']:.4g}")
    if event["front"]:
        parts.append(f"front of {event['front']}")
    if 0.1 < event["done"] < 1:
        left = event["elapsed"] * (1 / event["done"] - 1)
        parts.append(f"about {min(left, time_limit or left):.0f} s left")
    return " | ".join(parts)


def print_summary(run: Path, result: dict[str, Any]) -> None:
    model, metric, data = result["model"], result["test_metric"], result["data"]
    split = "test" if result["test"] else "validation"
    lines = [
        f"Model    {model['description']}",
        f"Size     {model['parameters']:,} parameters, {model['macs']:,} multiply-accumulates, "
        f"{model['bytes']:,} bytes",
    ]
    lines.append(f"         {result['compression']['verdict']}")
    if model["features"]:
        lines.append(f"Columns  {len(model['features'])}: {_listed(model['features'])}")
    if made := [name for name in model["inputs"] if name not in model["features"]]:
        lines.append(f"Built    {_listed(made)}")
    if threshold := model.get("threshold"):
        flagged = (result["test"] or {}).get("flagged")
        share = "" if flagged is None else f", as {flagged:.1%} of the test rows are"
        lines.append(f"Flagged  rows with a score of {threshold:.4g} or more{share}")
    if split == "test":
        lines += ["", f"Test {metric} on {data['test_rows']:,} rows that no choice has seen:"]
    else:
        lines += ["", f"No test rows. Validation {metric}, which flatters the model it chose:"]
    for name, entry in {"searched": model, **result["baselines"]}.items():
        if metric in (scores := entry.get(split) or {}):
            value = "undefined" if scores[metric] is None else f"{scores[metric]:.4g}"
            lines.append(f"  {name:<9} {value:<10} {entry['description']}")
    if meaning := result["privacy"].get("meaning"):
        lines += ["", f"{meaning} The scores above carry its noise."]
    sums = "secure sums" if result["privacy"]["secure_aggregation"] else "sums WITHOUT masks"
    sent, received = (
        decimal(sum(stage[way] for stage in result["stages"]) // result["rounds"])
        for way in ("bytes_up", "bytes_down")
    )
    lines += [
        "",
        *(f"Note: {finding}" for finding in result.get("findings", [])),
        f"{result['rounds']} rounds of {sums} over {data['sites']} sites in "
        f"{result['seconds']:.1f} s. The run is in {run}.",
        f"In an average round a site sent {sent} and received {received}.",
        f"Report: {run / 'report.html'}",
    ]
    typer.echo("\n".join(lines))


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f", and {more} more" if more > 0 else "")
