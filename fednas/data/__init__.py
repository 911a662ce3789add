"""From files and frames to each site's typed rows."""

from fednas.data.findings import Finding
from fednas.data.loading import Simulation, draft_schema, load_simulation, load_site
from fednas.data.sources import Source, as_list

__all__ = [
    "Finding",
    "Simulation",
    "Source",
    "as_list",
    "draft_schema",
    "load_simulation",
    "load_site",
]
