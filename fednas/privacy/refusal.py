"""Why a site did not answer. Only the code leaves the site."""

from enum import IntEnum

from fednas.errors import FednasError


class Code(IntEnum):
    """Numbered clear of Flower's own error codes."""

    VERSION = 101
    STUDY = 102
    TOO_FEW = 103
    FORGED = 104
    STALE = 105
    REPEATED = 106
    REQUEST = 107
    RANGE = 108
    FAILED = 109
    SPENT = 110
    CHANGED = 111
    WIDE = 112


_EXPLANATIONS = {
    Code.VERSION: "and the coordinator run different versions of fednas. Install the same one",
    Code.STUDY: "has not approved the study that the coordinator runs. Compare fingerprints",
    Code.TOO_FEW: "refused a sum over fewer sites than the study allows",
    Code.FORGED: "sent or was given a key that its owner in the roster did not sign",
    Code.STALE: "refused a round that was numbered or keyed for an earlier moment",
    Code.REPEATED: "refused to answer one request for two different sets of sites",
    Code.REQUEST: "refused a request that is malformed, or outside the study or its limits",
    Code.RANGE: "computed a value that is not finite, or too large to be summed exactly",
    Code.FAILED: "failed while answering. Only its own log says why",
    Code.SPENT: "has spent its privacy budget, or reached its own cap",
    Code.CHANGED: "holds other rows than it began this run with. Restore its data and restart it, "
    "so that `fednas resume` can go on, or start a new run",
    Code.WIDE: "has a value that needs 64 bits, so the round is asked for again in those",
}


class Refusal(Exception):
    """Raised at a site. Its cause, if any, is for the site's own log."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self.code = code

    def for_operator(self) -> str:
        cause = f" The cause, which stays here: {self.__cause__!r}" if self.__cause__ else ""
        return f"This site {_EXPLANATIONS[self.code]}.{cause}"


class SiteRefused(FednasError):
    """Raised at the coordinator, from a site's code."""

    def __init__(self, site: str, code: Code) -> None:
        super().__init__(f"Site {site!r} {_EXPLANATIONS[code]}.")
        self.code = code


class RoundAbandoned(Exception):
    """Raised at the coordinator when the sites present have changed under a request.

    Sites answer one request for one set of sites only, so the next must differ from this one.
    """
