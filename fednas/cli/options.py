"""Flags drawn from the Study's fields, so that each option is defined once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from fednas.study import Study
from fednas.study.settings import Settings

Command = Callable[..., None]
StudyFile = Annotated[
    Path | None, typer.Option("--study", help="A study file to start from. A flag wins over it.")
]


def study_flags(*groups: type[Settings]) -> Callable[[Command], Command]:
    """Give a command `--study` and a flag for each option in `groups`.

    The command takes the validated result as its keyword `study`.
    """
    fields = {
        name: field
        for group in groups
        for name, field in group.model_fields.items()
        if field.description
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_study(study: Path | None, **arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in fields}
            given = {name: value for name, value in flags.items() if value is not None}
            command(study=Study.given(study).replace(**given), **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "study"]
        added = {"study": StudyFile} | {name: _flag(name, field) for name, field in fields.items()}
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = own + [
            inspect.Parameter(name, keyword, default=None, annotation=annotation)
            for name, annotation in added.items()
        ]
        with_study.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_study.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_study

    return decorate


def meaning_of(field: FieldInfo) -> str:
    choices = ", ".join(_choices(field))
    is_list = get_origin(field.annotation) is tuple  # which names its own
    return str(field.description) + (f" One of {choices}." if choices and not is_list else "")


def _choices(field: FieldInfo) -> list[str]:
    kinds = [field.annotation, *get_args(field.annotation)]
    return [str(one) for kind in kinds if get_origin(kind) is Literal for one in get_args(kind)]


def home_of(name: str) -> str:
    """The group of options that defines this one."""
    home = next(group for group in Study.__mro__ if name in inspect.get_annotations(group))
    return home.__name__.removesuffix("Options")


def _flag(name: str, field: FieldInfo) -> Any:
    """Values pass on as text, so that the Study is the only judge of them."""
    kinds = [field.annotation, *get_args(field.annotation)]
    text, choices = meaning_of(field), _choices(field)
    if bool in kinds:
        switch = typer.Option(help=text, show_default=False, rich_help_panel="Switches")
        return Annotated[bool | None, switch]
    option = typer.Option(
        help=text if field.default in (None, ()) else f"{text} By default {field.default}.",
        show_default=False,
        autocompletion=(lambda: choices) if choices else None,
        metavar="N" if int in kinds or float in kinds else "TEXT",
        rich_help_panel=home_of(name),
    )
    return Annotated[str | None, option]
