"""The coordinator's side of the ceremony: drafting a study, and keeping its roster."""

import csv
from collections.abc import Sequence
from pathlib import Path

from fednas.deploy import agreement, certificates
from fednas.deploy.site_folder import MACHINE
from fednas.errors import UsageError
from fednas.files import write_whole
from fednas.study import Study
from fednas.study.engine_options import EngineOptions
from fednas.study.roster import SiteCard, host_and_port
from fednas.study.settings import read_text

SYSTEM_TRUST = "system"

_ONE_MACHINE = ("data", "test", "sites", "partition", *EngineOptions.model_fields, *MACHINE)


def tls_files(study_file: Path) -> tuple[Path, Path]:
    """Where the certificate and key that were made for a study lie."""
    return study_file.with_suffix(".crt"), study_file.with_suffix(".key")


def draft(path: Path, study: Study, *, trust: str | None = None) -> Study:
    """Write a study that has its schema, with a certificate unless sites are to `trust` another."""
    for taken in (path, *(() if trust else tls_files(path))):
        if taken.exists():
            raise UsageError(f"{taken} exists. Choose another name for the study, or remove it.")
    if path.suffix != ".toml":
        raise UsageError(f"Name the study's file NAME.toml, not {path}.")
    if study.address is None:
        raise UsageError("Say where sites will reach this machine: --address HOST:PORT.")
    kept = {key: getattr(study, key) for key in study.model_fields_set if key not in _ONE_MACHINE}
    study = Study.of(kept).replace(
        name=study.name or path.stem, fednas_version=agreement.installed_version()
    )
    agreement.check_settings(study)
    agreement.check_privacy_is_stated(study)
    pem: str | None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if trust is None:
            pem = certificates.issue(host_and_port(str(study.address))[0], *tls_files(path))
        else:
            pem = None if trust == SYSTEM_TRUST else certificates.read_certificates(Path(trust))
    except OSError as error:
        raise UsageError(f"Cannot write to {path.parent}: {error.strerror}.") from None
    return _save(path, study.replace(certificate=pem))


def add_sites(path: Path, cards: Sequence[Path]) -> Study:
    study = Study.read(path)
    roster = dict.fromkeys([*study.roster, *map(_read_card, cards)])
    return _save(path, study.replace(roster=sorted(roster, key=lambda card: card.name)))


def _read_card(path: Path) -> SiteCard:
    try:
        return SiteCard.read(path)
    except UsageError:
        if not path.is_file():
            raise
        raise UsageError(
            f"{path} is not a site's card. Use NAME.card.toml as `fednas site init` wrote it."
        ) from None


def remove_site(path: Path, name: str) -> Study:
    study = Study.read(path)
    if name not in (names := [card.name for card in study.roster]):
        raise UsageError(f"The roster has no site {name!r}. It has: {', '.join(names) or 'none'}.")
    roster = [card for card in study.roster if card.name != name]
    fewest = study.min_sites if study.min_sites and study.min_sites < len(roster) else None
    return _save(path, study.replace(roster=roster, min_sites=fewest))


def _save(path: Path, study: Study) -> Study:
    try:
        write_whole(path, study.to_toml().encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return study


def schema_from_list(path: Path, study: Study) -> Study:
    """Take the schema from lines such as `age`, `seen: date` and `sex: female, male`."""
    listed: dict[str, list[str]] = {}
    for line in filter(str.strip, read_text(path).splitlines()):
        names, colon, values = line.partition(":")
        for name in [names.strip()] if colon else _items(line):
            if not name or name in listed:
                raise UsageError(f"{path} has a blank or repeated name in {line!r}.")
            listed[name] = _items(values) if colon else []
    outcome = listed.pop(study.target or "", None)
    if outcome is None and (study.target or not study.unsupervised):
        raise UsageError("Name one of the listed columns with --target.")
    classes = [] if not outcome or outcome == ["number"] else outcome
    task = study.task or ("classify" if classes else "regress" if outcome else None)
    if task is None or (len(classes) < 2 if task == "classify" else classes and task == "regress"):
        raise UsageError(
            f"List the target as '{study.target}: number' to regress, or with two or more "
            f"classes, as '{study.target}: no, yes', to classify."
        )
    roles = {*study.ignore, study.time, (study.group or "").partition(":")[0]}
    columns = [_column(name, values) for name, values in listed.items() if name not in roles]
    if not columns:
        raise UsageError(f"{path} lists no inputs beside the target.")
    return study.replace(task=task, classes=classes, columns=columns)


def _items(text: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([text.strip()], skipinitialspace=True), [])]


def _column(name: str, values: list[str]) -> dict[str, object]:
    if values in ([], ["number"], ["date"]):
        return {"name": name, "kind": values[0] if values else "number"}
    if len(set(values)) < max(len(values), 2):
        raise UsageError(
            f"After '{name}:' put number, date, or two or more different categories with commas "
            "between them."
        )
    return {"name": name, "kind": "category", "categories": values}
