"""Join samples that each come with their own list of variables."""

import numpy as np

from gpuscreen.errors import InputError, some_of
from gpuscreen.io.limits import check_shape
from gpuscreen.io.source import Reading
from gpuscreen.io.table.assemble import repeated
from gpuscreen.matrix import Matrix


class Merger:
    """Lines samples up by the names of their variables."""

    def __init__(self, reading: Reading) -> None:
        self.samples: list[str] = []
        self._reading = reading
        self._variables: list[str] = []
        self._position: dict[str, int] = {}
        self._parts: list[tuple[np.ndarray | slice, np.ndarray]] = []

    def add(self, sample: str, names: list[str], values: np.ndarray) -> None:
        if not self.samples:
            self._variables = list(names)
            self._position = {name: k for k, name in enumerate(names)}
        where: np.ndarray | slice = slice(len(names))
        if names != self._variables:
            if len(self._position) < len(self._variables) or len(set(names)) < len(names):
                raise InputError(
                    f"The samples of {self._reading.name} list different variables, and some "
                    f"twice: {some_of(repeated(names) or repeated(self._variables))}. "
                    "Give each variable its own name."
                )
            new = [name for name in names if name not in self._position]
            self._position.update((name, k) for k, name in enumerate(new, len(self._variables)))
            self._variables += new
            where = np.array([self._position[name] for name in names])
        self.samples.append(sample)
        self._parts.append((where, values))
        check_shape(len(self.samples), len(self._variables), self._reading.name)

    def matrix(self, format: str) -> Matrix:
        self._reading.allowance.spend(len(self.samples) * len(self._variables))
        values = np.full((len(self.samples), len(self._variables)), np.nan)
        for row, (where, part) in zip(values, self._parts, strict=True):
            row[where] = part
        if absent := values.size - sum(len(part) for _, part in self._parts):
            self._reading.notes.append(
                f"The samples of {self._reading.name} list different variables, which left "
                f"{absent:,} values missing."
            )
        return Matrix(values, self._variables, self.samples, format=format, variables_in="rows")
