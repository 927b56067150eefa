"""Residuals as coordinates that can be exchanged between groups (after Huh and Jhun).

Residuals themselves cannot: the two of a batch of two are opposite, so parting them would make the
permuted groups alike, and any difference between the real ones significant.
"""

from typing import NamedTuple

import numpy as np


class Reflections(NamedTuple):
    """They turn residuals into uncorrelated values, with a 0 for each term regressed out."""

    normals: np.ndarray
    """Terms x samples, each of length √2."""
    emptied: list[int]
    """The samples whose places get those zeros."""

    @classmethod
    def of(cls, design: np.ndarray, strata: np.ndarray) -> "Reflections":
        """From orthonormal terms x samples. Each reflection stays within a batch, if it can."""
        design, normals, emptied = design.copy(), np.empty_like(design), []
        for normal in normals:
            leverages = np.square(design).sum(axis=0)
            able = np.flatnonzero(leverages > leverages.max() / 4)
            # The lowest stratum, so that paired groups give up the same pair.
            sample = int(able[strata[able].argmin()])
            term = design[:, sample] @ design / np.sqrt(leverages[sample])
            design -= np.outer(design @ term, term)
            normal[:] = term
            normal[sample] += 1
            normal /= np.sqrt(normal[sample])
            emptied.append(sample)
        return cls(normals, emptied)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        for normal in self.normals:
            rows = rows - np.outer(rows @ normal, normal)
        return rows
