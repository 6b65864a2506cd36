"""The disk quota. Docker's own needs XFS and leaves mounts out, so this one measures."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ..protocol import Sandbox

BASELINE = "baseline"
_ROOM_TO_TIDY_UP = 1 << 20
_REST_FACTOR = 200  # Measuring unprompted takes at most this share of the time.
_CHEAP_SECONDS = 0.02


class DiskQuota:
    """Counts growth since the run began. Walking is slow, so the disks' free space says when it is worth it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, spec = sandbox, sandbox.spec
        self._quota = self._ceiling = spec.limits.disk
        writable = {spec.folder, *(mount.source for mount in spec.mounts if not mount.read_only)}
        self._places = [place for place in writable if not writable & set(place.parents)]
        self._disks: dict[int, Path] = {}
        total = self._measure()
        if not (baseline := spec.folder / BASELINE).exists():
            baseline.write_text(str(total))
        self._baseline = int(baseline.read_text() or total)
        self._settle(total)

    @property
    def largest_file(self) -> int:
        return self._quota if self._used < self._quota else _ROOM_TO_TIDY_UP

    def is_due(self, *, command_ended: bool) -> bool:
        lost = [self._free.get(disk, free) - free for disk, free in self._free_space().items()]
        is_rested = time.monotonic() - self._measured_at > max(1, self._cost * _REST_FACTOR)
        may_be_over = self._used + sum(max(0, size) for size in lost) >= self._ceiling
        # What others delete meanwhile can hide growth, so a large change either way is looked into.
        is_worth_a_look = command_ended and self._cost < _CHEAP_SECONDS and sum(map(abs, lost)) > _ROOM_TO_TIDY_UP
        return (
            may_be_over or is_worth_a_look or (command_ended and self._used >= self._quota) or (any(lost) and is_rested)
        )

    def is_passed(self) -> bool:
        """Once it has been, only further growth counts, so that commands can still make room."""
        ceiling = self._ceiling
        self._settle(self._measure())
        return self._used >= ceiling

    def _settle(self, total: int) -> None:
        self._used = total - self._baseline
        reprieve = self._used + 8 * _ROOM_TO_TIDY_UP
        self._ceiling = max(self._quota, reprieve if self._used >= self._ceiling else min(self._ceiling, reprieve))

    def _measure(self) -> int:
        started, self._free = time.monotonic(), self._free_space()
        other, other_place = self._sandbox.other_disk_use()
        for place in (*self._places, other_place):
            with suppress(OSError):
                self._disks[place.stat().st_dev] = place
        self._free = self._free_space() | self._free
        sizes = subprocess.run(["du", "-skxc", *map(os.fspath, self._places)], capture_output=True).stdout
        self._measured_at = time.monotonic()
        self._cost = self._measured_at - started
        return other + int(sizes.splitlines()[-1].split()[0]) * 1024

    def _free_space(self) -> dict[int, int]:
        return {disk: shutil.disk_usage(place).free for disk, place in self._disks.items() if place.exists()}
