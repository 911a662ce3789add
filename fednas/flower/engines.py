"""Running the coordinator against simulated sites."""

import importlib.util
from collections.abc import Callable, Sequence
from contextlib import closing

from fednas.channel import Channel
from fednas.errors import UsageError
from fednas.flower.local import LocalGrid
from fednas.flower.post import COORDINATOR
from fednas.flower.ray_session import ray_session
from fednas.flower.server_app import server_app
from fednas.flower.simulated import Host, context, enrol, sites_app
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
        app = sites_app(terms, identities, study, sites, host)
        coordinator(LocalGrid(identities, app), context(COORDINATOR))
        return
    check_engine(study)
    with ray_session(study.ray_address):
        from fednas.flower.cluster import RayGrid

        with closing(RayGrid(study, sites, host, terms, identities)) as grid:
            coordinator(grid, context(COORDINATOR))


def check_engine(study: Study) -> None:
    if study.engine == "ray" and importlib.util.find_spec("ray") is None:
        raise UsageError("The ray engine needs Ray. Install fednas with its extra: fednas[ray].")
