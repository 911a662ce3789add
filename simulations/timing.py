"""What a whole command takes, for the scripts beside this one."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Took(NamedTuple):
    seconds: float
    processor: float  # seconds, over all threads and the children that were waited for
    gigabytes: float  # at the peak of its largest process


def python(*arguments: object) -> Took:
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages.decode())
    seconds = time.perf_counter() - start
    return Took(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def fednas(*arguments: object) -> Took:
    return python("-m", "fednas", *arguments)
