"""Running the coordinator against simulated sites."""

import importlib.util
from collections.abc import Callable, Sequence

from fednas.channel import Channel
from fednas.errors import UsageError
from fednas.flower.local import LocalGrid
from fednas.flower.post import COORDINATOR
from fednas.flower.server_app import server_app
from fednas.flower.simulated import Host, app_of, context, enrol, members
from fednas.privacy.member import Member
from fednas.rows import SiteRows
from fednas.study import Study


def federate(
    study: Study, sites: Sequence[SiteRows], host: Host, main: Callable[[Channel], None]
) -> None:
    """Run `main` inside the ServerApp, with a channel to the sites as `host` serves them."""
    names, groups = [site.name for site in sites], study.site_groups
    terms, identities = enrol(names, masked=study.secure_aggregation, groups=groups)
    coordinator = server_app(terms, list(identities), main)
    if study.engine == "local":
        served: dict[int, Member] = {}
        for group in range(groups):  # a host computes each request for all its sites
            own = dict(list(identities.items())[group::groups])
            served |= members(terms, own, host(study, sites[group::groups]))
        coordinator(LocalGrid(identities, app_of(served)), context(COORDINATOR))
        return
    check_engine(study)
    from fednas.flower.cluster import RayGrid, ray_session

    with ray_session():
        coordinator(RayGrid(study, sites, host, terms, identities), context(COORDINATOR))


def check_engine(study: Study) -> None:
    if study.engine == "ray" and importlib.util.find_spec("ray") is None:
        raise UsageError("The ray engine needs Ray. Install fednas with its extra: fednas[ray].")
