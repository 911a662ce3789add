"""How many workers a Ray cluster has room for, and what each one takes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fednas.errors import UsageError
from fednas.study import Study


class Placement(NamedTuple):
    workers: int
    cpus: int  # for each
    gpus: float


def place(machines: Sequence[Mapping[str, float]], sites: int, study: Study) -> Placement:
    """At most a worker for each site and for each CPU. Every one fits on some machine."""
    usable = [one for one in machines if one.get("CPU", 0) >= 1]
    with_gpus = [one for one in usable if one.get("GPU", 0) >= 1 and study.device != "cpu"]
    if not usable:
        raise UsageError("The Ray cluster offers no CPU. Add a machine to it.")
    if not with_gpus and (study.site_gpus or study.device.startswith("cuda")):
        raise UsageError(
            "The study asks for GPUs, and Ray offers it none. Drop --site-gpus and --device, or "
            "add a machine with a GPU."
        )
    usable = with_gpus or usable

    def room(cpus: int, gpus: float) -> int:
        return sum(
            int(min(one["CPU"] // cpus, one["GPU"] * int(1 / gpus) if gpus else sites))
            for one in usable
        )

    gpus = study.site_gpus or 0.0
    workers = min(sites, room(1, gpus))
    if with_gpus and not gpus:
        shares = (1000 // count / 1000 for count in range(1, 1001))
        gpus = next(share for share in shares if room(1, share) >= workers)
    most = int(max(one["CPU"] for one in usable))
    cpus = next(cpus for cpus in range(most, 0, -1) if room(cpus, gpus) >= workers)
    return Placement(workers, cpus, gpus)
