"""Writes the tables of reference.md from the commands and the study: `make reference`."""

import re
from collections import defaultdict
from pathlib import Path

import click
import typer

from fednas import cli
from fednas.cli.options import home_of, meaning_of
from fednas.study import Study

PAGE = Path(__file__).with_suffix(".md")
_TABLE = re.compile(r"(<!-- (\w+): from reference.py -->\n).*?(<!-- end -->)", re.S)


def commands() -> list[str]:
    def rows(command: click.Command, name: str) -> list[str]:
        if isinstance(command, click.Group):
            inner = sorted(command.commands.items())  # their own order is that of imports
            return [row for word, one in inner for row in rows(one, f"{name} {word}".strip())]
        usage = [name]
        for one in command.params:
            if isinstance(one, click.Argument):
                many = "..." if one.nargs == -1 and not one.metavar else ""
                usage.append(one.human_readable_name + many)
            elif one.required:
                usage.append(f"{one.opts[0]} {one.metavar or one.name.upper()}")
        return [f"| `{' '.join(usage)}` | {command.help.splitlines()[0]} |"]

    return ["| `fednas ...` | Does |", "|---|---|", *rows(typer.main.get_command(cli.load()), "")]


def options() -> list[str]:
    tables = defaultdict(list)
    for name, field in Study.model_fields.items():
        flag = name.replace("_", "-")
        flags, default = f"`--{flag}`", "" if field.default in (None, ()) else field.default
        if isinstance(default, bool):
            flags, default = f"{flags}, `--no-{flag}`", "on" if default else "off"
        if field.description:
            tables[home_of(name)].append(f"| {flags} | {default} | {meaning_of(field)} |")
    heading = "| {} | Default | Meaning |\n|---|---|---|\n"
    return ["\n\n".join(heading.format(home) + "\n".join(rows) for home, rows in tables.items())]


def page() -> str:
    tables = {"commands": commands(), "options": options()}
    text = PAGE.read_text(encoding="utf-8")
    return _TABLE.sub(lambda at: "\n".join([at[1], *tables[at[2]], "", at[3]]), text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
