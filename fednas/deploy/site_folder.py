"""All that a site keeps: settings, keys, the study that it approved, its log and its results."""

import contextlib
import os
import pkgutil
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import filelock
import tomli_w
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from fednas.deploy import agreement
from fednas.deploy.audit import AuditLog
from fednas.deploy.certificates import write_key
from fednas.errors import UsageError
from fednas.files import write_whole
from fednas.privacy.budget import Budget
from fednas.privacy.ledger import Ledger
from fednas.records import Array, Record
from fednas.rows import SiteRows
from fednas.study import Study
from fednas.study.data_options import ReadingOptions
from fednas.study.privacy_options import PrivacyOptions
from fednas.study.roster import Name, SiteCard
from fednas.study.search_options import SearchOptions

Key = TypeVar("Key")

MACHINE = {"device", "batch_memory"}  # options of a study that each site sets for itself
SAVED_ROWS = "fednas:rehearsal"  # in place of a loader


class SavedRows(Record):
    """What a rehearsal's site holds: just what the simulated one would, split in the same way."""

    name: str
    inputs: Array
    targets: Array
    folds: Array
    groups: Array | None


class SiteSettings(ReadingOptions):
    """A site's own choices. Those on how its file is spelled win over the study's."""

    format: Literal[1] = 1
    name: Name
    data: str = Field(min_length=1)  # a path from the site's folder, or what the loader takes
    loader: str | None = Field(None, pattern=r"^.+:\w+$")  # FILE.py:FUNCTION or MODULE:FUNCTION
    device: str = SearchOptions.model_fields["device"]  # type: ignore[assignment]
    batch_memory: int | None = SearchOptions.model_fields["batch_memory"]  # type: ignore[assignment]
    dataset: Name = "default"  # names the ledger that privacy spent on these rows is written to
    max_epsilon: float | None = PrivacyOptions.model_fields["epsilon"]  # type: ignore[assignment]
    max_delta: float = PrivacyOptions.model_fields["delta"]  # type: ignore[assignment]


class SiteFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / "site.toml").is_file():
            raise UsageError(f"{path} is not a site's folder. Make one with `fednas site init`.")
        self.settings = SiteSettings.read(path / "site.toml")
        self.card_file = path / f"{self.settings.name}.card.toml"
        self.approval = path / "approved.toml"
        self.audit = AuditLog(path / "audit.jsonl")

    @classmethod
    def create(cls, path: Path, settings: SiteSettings) -> Self:
        if (path / "site.toml").exists():
            raise UsageError(f"{path} already holds a site and its keys. Choose another folder.")
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            (path / "keys").mkdir(0o700)
            write_key(path / "keys/identity.pem", Ed25519PrivateKey.generate())
            write_key(path / "keys/node.pem", ec.generate_private_key(ec.SECP384R1()))
            write_whole(path / "keys/splits.bin", os.urandom(32), private=True)
            chosen = settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
            write_whole(path / "site.toml", tomli_w.dumps({"format": 1} | chosen).encode())
            folder = cls(path)
            write_whole(folder.card_file, folder.card().to_toml().encode())
        except OSError as error:
            raise UsageError(f"Cannot create {error.filename or path}: {error.strerror}.") from None
        return folder

    def identity(self) -> Ed25519PrivateKey:
        return self._key("identity.pem", Ed25519PrivateKey)  # type: ignore[type-abstract]

    def node_key(self) -> ec.EllipticCurvePrivateKey:
        return self._key("node.pem", ec.EllipticCurvePrivateKey)  # type: ignore[type-abstract]

    def card(self) -> SiteCard:
        node = self.node_key().public_key()
        ssh = node.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        identity = self.identity().public_key().public_bytes_raw()
        return SiteCard(name=self.settings.name, identity=identity.hex(), node=ssh.decode())

    def check(self, study: Study) -> None:
        """Raise unless this site could take part in `study`."""
        agreement.check_complete(study)
        if self.card() not in study.roster:
            raise UsageError(
                f"The study's roster lacks this site's name and keys. Send {self.card_file} to "
                "the coordinator, and ask for the study again."
            )
        if self.settings.max_epsilon and study.epsilon is None:
            raise UsageError(
                "The study has no differential privacy, and this site requires it. Ask for a "
                f"study with an epsilon, or remove max_epsilon from {self.path / 'site.toml'}."
            )

    def ledger(self, study: Study) -> Ledger | None:
        if study.epsilon is None:
            return None
        own = self.settings
        return Ledger(
            self.path / "ledgers" / f"{own.dataset}.json",
            study=f"{study.name} {agreement.lineage(study)}",
            budget=Budget(epsilon=study.epsilon, delta=study.delta),
            cap=Budget(epsilon=own.max_epsilon, delta=own.max_delta) if own.max_epsilon else None,
        )

    def approved(self) -> Study:
        if not self.approval.exists():
            raise UsageError(
                f"This site has no approved study. Run `fednas site approve {self.path} STUDY`."
            )
        return Study.read(self.approval)

    def approve(self, study: Study) -> None:
        self.check(study)
        self.audit.write("approved", study=study.name, fingerprint=agreement.fingerprint(study))
        write_whole(self.approval, study.to_toml().encode())

    def withdraw(self) -> Study:
        study = self.approved()
        self.approval.unlink()
        self.audit.write("withdrew", study=study.name, fingerprint=agreement.fingerprint(study))
        return study

    def localise(self, study: Study) -> Study:
        """The study with this site's device and its way of reading."""
        own = self.settings.model_fields_set & set(ReadingOptions.model_fields) | MACHINE
        return study.replace(**{key: getattr(self.settings, key) for key in own})

    def rows(self, study: Study) -> tuple[SiteRows, list[str]]:
        """The site's rows, and what its operator should know of them."""
        from fednas.data import load_site

        loader, data = self.settings.loader, self.settings.data
        if loader == SAVED_ROWS:
            return SiteRows(**dict(SavedRows.from_bytes(Path(data).read_bytes()))), []
        source = self._call(loader, data) if loader else self.path / Path(data).expanduser()
        secret = self._secret("splits.bin")
        try:
            rows, found = load_site(source, self.localise(study), self.settings.name, secret=secret)
        except UsageError as error:
            raise UsageError(self._without_flags(str(error))) from None
        return rows, [self._without_flags(finding.message) for finding in found]

    def _without_flags(self, message: str) -> str:
        """The reader's remedies name flags, which a site has none of."""
        keys = [
            key for key in ReadingOptions.model_fields if f"--{key.replace('_', '-')}" in message
        ]
        if keys:
            return f"{message} At a site, set `{keys[0]}` in {self.path / 'site.toml'}."
        return f"{message} That takes a change to the study." if " --" in message else message

    @contextlib.contextmanager
    def running(self) -> Iterator[bool]:
        """Hold the folder for one node. Yields False if another process has it."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(filelock.Timeout):
                stack.enter_context(lock)
            yield lock.is_locked

    def _call(self, loader: str, data: str) -> Any:
        where, _, name = loader.rpartition(":")
        try:
            if where.endswith(".py"):
                return runpy.run_path(str(self.path / where))[name](data)
            return pkgutil.resolve_name(loader)(data)
        except Exception as error:
            raise UsageError(
                f"The loader {loader} failed: {type(error).__name__}: {error}. Name a function "
                "that takes the `data` setting and returns a DataFrame or a path."
            ) from error

    def _key(self, name: str, kind: type[Key]) -> Key:
        pem = self._secret(name)
        with contextlib.suppress(ValueError, TypeError):
            key = serialization.load_pem_private_key(pem, password=None)
            if isinstance(key, kind):
                return key
        raise UsageError(f"The key {self.path / 'keys' / name} is damaged. Restore it.")

    def _secret(self, name: str) -> bytes:
        path = self.path / "keys" / name
        try:
            if os.name == "posix" and path.stat().st_mode & 0o077:
                raise UsageError(f"Other users can read the key {path}. Run: chmod 600 {path}")
            return path.read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read the key {path}: {error.strerror}.") from None
