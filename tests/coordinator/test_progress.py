import time

from fednas.coordinator.progress import Deadline


def test_a_share_never_outlasts_its_deadline_though_slow_rounds_once_swelled_the_reserve():
    reserves = [500.0]
    whole = Deadline(time.monotonic() + 100, reserve=lambda: reserves[-1])
    share = whole.share(0.5)
    reserves.append(0.0)
    assert share.left() <= 100
