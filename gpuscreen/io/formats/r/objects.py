"""Take R's vectors, tables and Bioconductor's containers out of a parsed file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from rdata.parser import RObject, RObjectType

from gpuscreen.io.formats.r.parsing import pairs, target

_NUMBERS = (RObjectType.INT, RObjectType.REAL)
_VECTORS = (*_NUMBERS, RObjectType.LGL, RObjectType.STR)
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}


@dataclass(frozen=True)
class Node:
    """An R object, or nothing. Whatever it lacks is nothing too, so lookups can be chained."""

    item: RObject | None

    def __bool__(self) -> bool:
        # An S4 slot that is NULL holds a symbol.
        return self.type not in (RObjectType.NILVALUE, RObjectType.SYM)

    @property
    def type(self) -> RObjectType:
        return RObjectType.NILVALUE if self.item is None else target(self.item).info.type

    @property
    def value(self) -> Any:
        return None if self.item is None else target(self.item).value

    def __getitem__(self, name: str) -> Self:
        """An attribute, or a slot of an S4 object."""
        return type(self)(self._attributes.get(name))

    @cached_property
    def _attributes(self) -> dict[str, RObject]:
        return {} if self.item is None else dict(pairs(target(self.item).attributes))

    @property
    def classes(self) -> list[str]:
        return self["class"].texts() or []

    def members(self) -> list[tuple[str, "Node"]]:
        """Those of a list or an environment, with their names or else their numbers."""
        if self.type == RObjectType.ENV:
            chains = [self.value.frame, *(self.value.hash_table.value or ())]
            found = {name: Node(item) for chain in chains for name, item in pairs(chain)}
            return [(name, found[name]) for name in sorted(found)]
        if self.type != RObjectType.VEC:
            return []
        names = self["names"].texts() or [""] * len(self.value)
        return [
            (name or str(k), Node(item))
            for k, (name, item) in enumerate(zip(names, self.value, strict=True), 1)
        ]

    def member(self, name: str) -> "Node":
        return dict(self.members()).get(name, Node(None))

    def texts(self) -> list[str] | None:
        """A character vector, or row numbers, with "" for NA."""
        if self.type == RObjectType.INT:
            return [str(number) for number in self.value.tolist()]
        return [text or "" for text in self.value] if self.type == RObjectType.STR else None

    @property
    def is_numeric(self) -> bool:
        return self.type in _NUMBERS and {"factor", *_TIME_UNITS}.isdisjoint(self.classes)

    @property
    def is_vector(self) -> bool:
        """Whether it holds numbers, flags or text, in any number of dimensions."""
        return self.type in _VECTORS

    @property
    def is_dense_matrix(self) -> bool:
        return self.is_vector and bool(self["dim"]) and len(self["dim"].value) == 2

    @property
    def is_matrix(self) -> bool:
        """Whether it is R's own kind, or one of the package Matrix."""
        return self.is_dense_matrix or bool(self["Dim"] and self["Dimnames"])

    @property
    def is_frame(self) -> bool:
        """Whether it is a data frame, or Bioconductor's DataFrame."""
        return "data.frame" in self.classes or bool(self["nrows"] and self["listData"])

    def columns(self) -> list[tuple[str, "Node"]]:
        """Those of a data frame."""
        return (self["listData"] or self).members()

    def dimnames(self) -> tuple[list[str] | None, list[str] | None]:
        """The names of the rows and of the columns of a matrix or a data frame."""
        if not self.is_frame:
            names = [names.texts() for _, names in (self["dimnames"] or self["Dimnames"]).members()]
            rows, columns = names or [None, None]
            return rows, columns
        stored = self["rownames"] or self["row.names"]
        is_automatic = np.ma.is_masked(stored.value)  # c(NA, -n) stands for 1:n
        return None if is_automatic else stored.texts(), [name for name, _ in self.columns()]

    def numbers(self) -> np.ndarray:
        """The values as float64, with NaN for NA."""
        if "integer64" in self.classes:  # what data.table makes of large whole numbers
            whole = self.value.view(np.int64)
            return np.where(whole == np.iinfo(np.int64).min, np.nan, whole)
        values = np.ma.filled(self.value.astype(np.float64, copy=False), np.nan)
        # R's NA is a signalling NaN, which makes arithmetic warn.
        return np.where(missing, np.nan, values) if (missing := np.isnan(values)).any() else values

    def cells(self) -> pa.Array:
        """A vector as R would show it, with null for NA."""
        if self.type == RObjectType.STR:
            return pa.array(self.value, pa.string())
        if self.type == RObjectType.LGL:
            return _labelled(self.numbers(), ["FALSE", "TRUE"])
        if "factor" in self.classes:
            return _labelled(self.numbers() - 1, self["levels"].texts() or [])
        if unit := next(filter(None, map(_TIME_UNITS.get, self.classes)), None):
            numbers = self.numbers()
            times = np.where(np.isfinite(numbers), numbers, np.nan).astype(f"datetime64[{unit}]")
            return pa.array(times.astype(str), pa.string(), mask=np.isnat(times))
        return as_written(self.numbers())


def as_written(numbers: np.ndarray) -> pa.Array:
    """Whole numbers as integers, since ids and batches are doubles in R as often as not."""
    cells = pa.array(numbers, from_pandas=True)
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return cells


def _labelled(codes: np.ndarray, labels: list[str]) -> pa.Array:
    positions = pa.array(codes, from_pandas=True).cast(pa.int32())
    return pa.DictionaryArray.from_arrays(positions, pa.array(labels, pa.string()))


@dataclass(frozen=True)
class Experiment:
    """Matrices of variables x samples, with a table for each of those."""

    assays: dict[str, Node]
    """The usual one is first."""
    samples: Node
    variables: Node
    sample_names: list[str] | None = None
    variable_names: list[str] | None = None
    """Where these are None, the assay's own names hold."""


def experiment_in(node: Node) -> Experiment | None:
    """Subclasses are known by their slots, so DESeqDataSet and the like need no mention."""
    if node["assays"] and node["colData"]:
        return _summarized_experiment(node)
    if node["assayData"] and node["phenoData"]:
        assays = sorted(node["assayData"].members(), key=lambda assay: assay[0] != "exprs")
        return Experiment(dict(assays), node["phenoData"]["data"], node["featureData"]["data"])
    for kind, values, samples in (("DGEList", "counts", "samples"), ("EList", "E", "targets")):
        if any(name.startswith(kind) for name in node.classes):
            assays = [(values, node.member(values))]
            return Experiment(dict(assays), node.member(samples), node.member("genes"))
    return None


def _summarized_experiment(node: Node) -> Experiment:
    # Before Bioconductor 3.10 the assays were in the environment of a reference class.
    fields = node["assays"][".xData"]
    assays = node["assays"]["data"] or fields.member(".->data") or fields.member("data")
    ranges = node["rowRanges"]
    names = node["NAMES"] or ranges["partitioning"]["NAMES"] or ranges["ranges"]["NAMES"]
    return Experiment(
        dict(assays["listData"].members()),
        node["colData"],
        ranges["elementMetadata"] or node["elementMetadata"],
        node["colData"]["rownames"].texts(),
        names.texts(),
    )
