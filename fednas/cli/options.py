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
            base = Study.read(study) if study else Study()
            command(study=base.replace(**given), **arguments)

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


def _flag(name: str, field: FieldInfo) -> Any:
    """Values pass on as text, so that the Study is the only judge of them."""
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [str(one) for kind in kinds if get_origin(kind) is Literal for one in get_args(kind)]
    homes = (group.__name__ for group in Study.__mro__ if name in inspect.get_annotations(group))
    text = str(field.description) + (f" One of {', '.join(choices)}." if choices else "")
    if field.default not in (None, ()) and bool not in kinds:
        text += f" By default {field.default}."
    option = typer.Option(
        help=text,
        show_default=False,
        autocompletion=(lambda: choices) if choices else None,
        metavar=None if bool in kinds else "N" if int in kinds or float in kinds else "TEXT",
        rich_help_panel="Switches"
        if bool in kinds
        else next(homes, "Options").removesuffix("Options"),
    )
    return Annotated[bool | None, option] if bool in kinds else Annotated[str | None, option]
