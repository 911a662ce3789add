"""Starting and resuming a run among real sites."""

from pathlib import Path

from fednas.coordinator.folder import STUDY, RunFolder
from fednas.coordinator.pipeline import Observer, conduct
from fednas.deploy import agreement, hub
from fednas.errors import UsageError
from fednas.study import Study
from fednas.study.roster import Roster

HOSTING = "hosting.toml"


def start(hosting: hub.Hosting, out: Path, observe: Observer | None = None) -> RunFolder:
    """Run a study to its end. If `out` holds an unfinished run of it, go on with that."""
    study = Study.read(hosting.study)
    agreement.check_complete(study)
    _check_run(out, study)
    with hub.open_door(study, hosting) as door:
        run = open_run(out, study)
        run.write(HOSTING, hosting.to_toml().encode())
        hub.host(study, hosting, door, out, lambda channel: conduct(run, channel, observe=observe))
    return run


def hosting_of(run: Path) -> hub.Hosting:
    if not (run / HOSTING).exists():
        raise UsageError(f"Go on with `fednas server start STUDY --out {run}`.")
    return hub.Hosting.read(run / HOSTING)


def open_run(out: Path, study: Study) -> RunFolder:
    """A new run, or the unfinished one of this study, which takes on its present roster."""
    if not _check_run(out, study):
        return RunFolder.create(out, study)
    run = RunFolder.open(out)
    with run.locked():
        run.write(STUDY, study.to_toml().encode())
    return run


def _check_run(out: Path, study: Study) -> bool:
    """Whether `out` holds a run to go on with. Raises if it holds anything else."""
    if not (out / STUDY).exists():
        RunFolder.check_free(out)
        return False
    run = RunFolder.open(out)
    with run.locked():
        before = run.study()
    if run.finished:
        raise UsageError(f"{out} holds a finished run. Choose another --out.")
    changed = agreement.differences(before, study, but=Roster.model_fields)
    if not {card.name for card in study.roster} <= {card.name for card in before.roster}:
        changed.append("a site that is new")
    if changed:
        raise UsageError(
            f"{out} holds a run whose study differs in: {', '.join(changed)}. "
            "Undo that to go on with it, or choose another --out."
        )
    return True
