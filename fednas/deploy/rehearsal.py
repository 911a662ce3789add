"""The whole deployment on one machine: the ceremony, then real processes on loopback."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from fednas.channel import Channel
from fednas.deploy import agreement, drafting, hub
from fednas.deploy.children import child, interrupt
from fednas.deploy.site_folder import MACHINE, SAVED_ROWS, SavedRows, SiteFolder, SiteSettings
from fednas.errors import FednasError, UsageError
from fednas.flower.simulated import Host
from fednas.rows import SiteRows
from fednas.study import Study
from fednas.study.roster import FEWEST_SITES

MOST_SITES = 32  # each is a process with PyTorch loaded


def rehearse(
    study: Study,
    sites: Sequence[SiteRows],
    _host: Host,
    main: Callable[[Channel], None],
    *,
    run: Path,
    keep: Path | None,
) -> None:
    """As `federate`, but each site is a real one. The ceremony is in `keep`, or is temporary."""
    agreement.check_settings(study)
    if not FEWEST_SITES <= len(sites) <= MOST_SITES:
        raise UsageError(
            f"A rehearsal takes {FEWEST_SITES} to {MOST_SITES} sites, and this has {len(sites)}. "
            "Give a file for each site, or one file with --sites."
        )
    if keep and (keep.exists() or keep.resolve().is_relative_to(run.resolve())):
        raise UsageError(f"Give --keep a new folder outside the run, not {keep}.")
    with contextlib.ExitStack() as stack:
        temporary = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fednas-")))
        settings = []
        for rows, name in zip(sites, _plain_names(sites), strict=True):
            saved = temporary / f"{name}.rows"
            saved.write_bytes(SavedRows(**vars(rows)).to_bytes())
            own = study.model_dump(include=MACHINE)
            settings.append(SiteSettings(name=name, data=str(saved), loader=SAVED_ROWS, **own))
        study, hosting, folders = ceremony((keep or temporary).absolute(), study, settings)
        door = stack.enter_context(hub.open_door(study, hosting))
        stack.enter_context(_running(folders))

        def tidily(channel: Channel) -> None:
            for site in settings:  # all are loaded now, and a kill would leave these copies behind
                Path(site.data).unlink(missing_ok=True)
            main(channel)

        hub.host(study, hosting, door, run, tidily)


def _plain_names(sites: Sequence[SiteRows]) -> list[str]:
    names = [re.sub(r"[\W_]+", "-", site.name).strip("-")[:64] for site in sites]
    distinct = len({name.casefold() for name in names} - {""}) == len(sites)
    return names if distinct else [f"site-{number + 1}" for number in range(len(sites))]


@contextlib.contextmanager
def _running(folders: Sequence[SiteFolder]) -> Iterator[None]:
    """Run each site. Nobody would restart one that dies, so that ends the rehearsal."""
    threads = str(max((os.cpu_count() or 1) // len(folders), 1))
    done, died = threading.Event(), list[Path]()

    def watch(processes: Mapping[Path, subprocess.Popen[bytes]]) -> None:
        while not (died or done.wait(0.5)):
            died.extend(log for log, process in processes.items() if process.poll() is not None)
        if died:
            interrupt()

    with contextlib.ExitStack() as stack:
        processes = {}
        for folder in folders:
            log = folder.path / "site.log"
            command = "fednas.cli:main", "site", "start", folder.path
            processes[log] = stack.enter_context(child(*command, log=log, OMP_NUM_THREADS=threads))
        watcher = threading.Thread(target=watch, args=(processes,), daemon=True)
        watcher.start()
        try:
            yield
        except KeyboardInterrupt:
            if not died:
                raise
            last_words = died[0].read_text(errors="replace")[-2000:]
            raise FednasError(f"Site {died[0].parent.name} died. {last_words}") from None
        finally:
            done.set()
            watcher.join()
            for process in processes.values():
                process.kill()  # what it keeps is on disk, and PyTorch exits slowly


def ceremony(
    home: Path, study: Study, sites: Sequence[SiteSettings]
) -> tuple[Study, hub.Hosting, list[SiteFolder]]:
    """Do in `home` what the coordinator and each site's engineer would do by hand."""
    path = home / "study.toml"
    address = f"{hub.LOOPBACK}:{hub.free_port()}"
    drafting.draft(path, study.replace(address=address, roster=(), epsilon=study.epsilon or "none"))
    folders = [SiteFolder.create(home / "sites" / site.name, site) for site in sites]
    study = drafting.add_sites(path, [folder.card_file for folder in folders])
    for folder in folders:
        folder.approve(study)
    certificate, key = drafting.tls_files(path)
    return study, hub.Hosting(study=path, certificate=certificate, key=key), folders
