"""A study as the thing that sites approve: its fingerprint, its terms, and what it must hold."""

import hashlib
import importlib.metadata
import json
from collections.abc import Collection
from typing import cast

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from fednas.errors import UsageError
from fednas.privacy.protocol import Terms
from fednas.study import Study
from fednas.study.roster import FEWEST_SITES, Roster


def installed_version() -> str:
    """Releases that share these two numbers work together."""
    return ".".join(importlib.metadata.version("fednas").split(".")[:2])


def fingerprint(study: Study, but: Collection[str] = ()) -> str:
    """A hash of every setting, the schema and the roster, however the file is laid out."""
    fields = study.model_dump(mode="json", exclude=set(but), exclude_defaults=True)
    settings = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    digits = hashlib.sha256(settings.encode()).hexdigest()
    return "-".join(digits[at : at + 8] for at in range(0, len(digits), 8))


def lineage(study: Study) -> str:
    """A short fingerprint that outlasts changes to the roster, as a run does."""
    return fingerprint(study, but=Roster.model_fields)[:17]


def is_fingerprint_of(study: Study, typed: str) -> bool:
    return "".join(filter(str.isalnum, typed.lower())) == fingerprint(study).replace("-", "")


def terms(study: Study) -> Terms:
    return Terms(
        study=bytes.fromhex(fingerprint(study).replace("-", "")),
        names=tuple(card.name for card in study.roster),
        identities=tuple(bytes.fromhex(card.identity) for card in study.roster),
        min_sites=study.min_sites or len(study.roster),
        groups=study.site_groups,
    )


def node_keys(study: Study) -> list[EllipticCurvePublicKey]:
    keys = [load_ssh_public_key(card.node.encode()) for card in study.roster]
    return cast(list[EllipticCurvePublicKey], keys)


def differences(before: Study, after: Study, but: Collection[str] = ()) -> list[str]:
    keys = [key for key in Study.model_fields if key not in but]
    return [key for key in keys if getattr(before, key) != getattr(after, key)]


def check_settings(study: Study) -> None:
    """Raise unless the settings are fit for real sites, whoever those turn out to be."""
    if not study.secure_aggregation:
        raise UsageError("Only a simulation may turn secure_aggregation off. Remove that setting.")
    if study.engine != "local":
        raise UsageError("The engine is for simulations only. Remove that setting.")


def check_privacy_is_stated(study: Study) -> None:
    if study.epsilon is None and study.differential_privacy is None:
        raise UsageError(
            "A study for real sites must say whether it has differential privacy. Give --epsilon a "
            "number, such as 3, or give --epsilon none."
        )
    if study.epsilon is not None and study.differential_privacy is not None:
        raise UsageError("The study has an epsilon and `differential_privacy = false`. Remove one.")


def check_complete(study: Study) -> None:
    """Raise unless this installation can run the study as it stands."""
    check_settings(study)
    if not (study.name and study.address and study.task and study.fednas_version):
        raise UsageError("This study is not one for real sites. Draft it with `fednas study init`.")
    check_privacy_is_stated(study)
    if study.fednas_version != installed_version():
        raise UsageError(
            f"The study is for fednas {study.fednas_version}, and this is {installed_version()}. "
            "Install the same version everywhere."
        )
    if len(study.roster) < (needed := study.min_sites or FEWEST_SITES):
        raise UsageError(
            f"The study needs at least {needed} sites, and its roster has {len(study.roster)}. "
            "The coordinator adds their cards with `fednas study add`."
        )
    terms(study)  # which refuses groups that are too small
