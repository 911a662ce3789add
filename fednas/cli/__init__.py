"""The `fednas` command. Each module here adds its commands, and imports heavy code only in them."""

import atexit
import ctypes
import gc
import importlib
import platform
import sys
from typing import Annotated

import click
import typer
from typer.core import TyperGroup

from fednas.errors import FednasError, UsageError

_MODULES = (  # in the order of --help
    *("simulate", "predict", "evaluate", "check", "plan", "report", "export", "compress"),
    *("compare", "rehearse", "study", "site", "server"),
)


class _Overview(TyperGroup):
    """Lists the commands as plain text: loading rich would add a third to `fednas --help`."""

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        plain = click.HelpFormatter(width=100)
        click.Group.format_help(self, ctx, plain)
        click.echo(plain.getvalue(), nl=False)  # typer expects help to print itself


app = typer.Typer(
    cls=_Overview,
    help="Search for a small, accurate network on data that sites cannot pool.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"fednas {version('fednas')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def tune_process() -> None:
    """Settings for a process that fednas has to itself."""
    # Torch brings countless objects that never die. Looking through them costs a second a run.
    gc.set_threshold(10_000, 10, 100)
    atexit.register(gc.freeze)
    # glibc hands large blocks back at once, and faulting them back in costs a sixth of a round.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)


def load() -> typer.Typer:
    for module in _MODULES:
        importlib.import_module(f"{__name__}.{module}")
    return app


def main() -> None:
    tune_process()
    try:
        load()()
    except FednasError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
