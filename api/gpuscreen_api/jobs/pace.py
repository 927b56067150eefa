"""The time that a job has left, from how fast its progress has grown."""

import time
from dataclasses import dataclass

_SECONDS_TO_TELL = 1.0


@dataclass
class Pace:
    seconds_left: float | None = None
    _since: tuple[float, float] = (0.0, 0.0)
    """The time and the progress from which the pace is measured."""
    _last: float = 0.0

    def note(self, progress: float) -> None:
        """Preparing the data, and any stage before progress last stepped back, do not count."""
        now = time.monotonic()
        if not 0 < self._last <= progress:
            self._since, self.seconds_left = (now, progress), None
        self._last = progress
        seconds, gained = now - self._since[0], progress - self._since[1]
        if seconds >= _SECONDS_TO_TELL and gained > 0:
            self.seconds_left = round((1 - progress) * seconds / gained, 1)
