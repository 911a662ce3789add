"""A run must go on with the rows that it began with, however often its site restarts."""

import json
from pathlib import Path

from fednas.files import write_whole
from fednas.privacy.refusal import Code, Refusal
from fednas.rows import SiteRows, digest


class RowsPin:
    """Keeps a digest of the rows at `path`. It never leaves the site."""

    def __init__(self, path: Path, rows: SiteRows) -> None:
        self._path = path
        self._own = json.dumps({"format": 1, "rows_sha256": digest([rows])}).encode()
        self._pinned = path.read_bytes() if path.exists() else None

    def hold(self, *, begins: bool) -> None:
        """Raises Refusal if the rows have changed, unless a new run `begins`."""
        if self._pinned == self._own:
            return
        if self._pinned and not begins:
            raise Refusal(Code.CHANGED)
        self._path.parent.mkdir(exist_ok=True)
        write_whole(self._path, self._own, private=True)
        self._pinned = self._own
