"""Requests as JSON. Rows are decoded one by one, so the cells are never all Python floats."""

import codecs
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta, Raw, Struct

from gpuscreen.declare import About, Input, check_remote
from gpuscreen.errors import InputError, quoted
from gpuscreen.io import pack
from gpuscreen.io.gene_lists import PACKERS
from gpuscreen.matrix import Matrix
from gpuscreen.mixture.options import MOST_STAGES
from gpuscreen_api.calls import MOST_MATRICES, SCORE_LISTS, Call
from gpuscreen_api.compute.stored import SampleInfo, sample_sheet
from gpuscreen_api.failures import Failure, over_limit

MOST_OPTION_BYTES = 4 << 20
LONGEST_NAME = 255
ONE_SET_OF_SCORES = (
    'Exactly one set of scores is needed. Upload a table as the field file, or send one of "z", '
    '"p" and "scores" as a list, or a dataset as "data". A matrix goes with groups or outcome.'
)
_A_MATRIX = 'A matrix is the object {"dataset": ID} or {"values": [[...]], "variables_in": "rows"}.'
_GENES = {
    "gene_sets": 'Send {"SET": ["GENE", ...], ...}, or a stored GMT file as {"dataset": ID}.',
    "genes": 'Send a list of genes, lists by name, {"job": ID} or {"dataset": ID}.',
}

Scalar = str | int | float | bool | None
Row = list[float | None]
Names = list[str | int]
_SampleInfo = Annotated[
    dict[str, list[Scalar]] | None, About("Columns with one entry for each sample.")
]


class StoredData(Struct, forbid_unknown_fields=True):
    dataset: Annotated[str, About("The id of a stored dataset.")]
    name: Annotated[str | None, About("What to call it in this job.")] = None
    sample_info: _SampleInfo = None


class FindingsOf(Struct, forbid_unknown_fields=True):
    job: Annotated[str, About("The id of a job, whose discoveries, hits or modules are meant.")]


class WrittenMatrix(Struct, forbid_unknown_fields=True):
    values: Annotated[list[np.ndarray], About("Rows of numbers, with null for a missing value.")]
    variables_in: Annotated[
        Literal["rows", "columns"], About("Whether a variable is a row or a column of `values`.")
    ]
    variables: Annotated[Names | None, About("One name for each variable.")] = None
    symbols: Annotated[
        list[str | None] | None, About("The gene symbol of each variable, with null for none.")
    ] = None
    samples: Annotated[Names | None, About("One name for each sample.")] = None
    sample_info: _SampleInfo = None

    def matrix(self) -> Matrix:
        if not (self.values and len(self.values[0])):
            raise InputError("values is empty. Give rows of numbers.")
        for position, row in enumerate(self.values):
            if len(row) != len(self.values[0]):
                raise InputError(
                    f"values[{position}] has {len(row):,} values, but the first row has "
                    f"{len(self.values[0]):,}. Give rows of equal length, with null where missing."
                )
        array = np.array(self.values).T if self.variables_in == "rows" else np.array(self.values)
        sheet = sample_sheet(self.sample_info, len(array)) if self.sample_info else None
        symbols = None if self.symbols is None else [symbol or "" for symbol in self.symbols]
        return Matrix(array, self.variables, self.samples, sheet, symbols=symbols)


class Source(NamedTuple):
    """One matrix or table of a request."""

    field: str
    data: str | Path | FindingsOf
    """The id of a dataset, or what is to become one: a packed file, or a job's genes."""
    name: str | None = None
    sample_info: SampleInfo | None = None


class JsonRequest(NamedTuple):
    sources: list[Source]
    options: dict[str, Any]
    treatment_names: list[str] | None


def decode_request(body: Path, call: Call, deepest: int, folder: Path) -> JsonRequest:
    """Check a request. Data that is written out in it is packed into files in `folder`."""
    members = _members(body.read_bytes().removeprefix(codecs.BOM_UTF8), deepest)
    data = []
    for field in call.inputs:
        data += _take_data(members, field, field.required and not call.takes_scores)
    for field in call.keyword_inputs:
        if raw := _take(members, field.name).get(field.name):
            data.append((field.name, _genes(raw, field)))
        elif field.required:
            raise InputError(f'"{field.name}" is missing. {_GENES[str(field.holds)]}')
    lists = _take(members, *SCORE_LISTS, "ids") if call.takes_scores else {}
    names = None
    if call.takes_names and (raw := members.pop("treatment_names", None)):
        names = _decode(raw, list[str] | None, "treatment_names")
    given = {name: _decode(raw, Scalar | list[Scalar], name) for name, raw in members.items()}
    options = check_remote(call.options, given)
    if call.takes_scores and (lists or not data):
        if data or len(lists.keys() - {"ids"}) != 1:
            raise InputError(ONE_SET_OF_SCORES)
        data = _listed_scores(lists, call, options)
    call.check_together(options)
    if names is not None and not len(set(names)) == len(names) == len(data):
        raise InputError("treatment_names must be a list with a different name for each matrix.")

    sources = [_source(*item, folder / f"data-{k}") for k, item in enumerate(data)]
    kept = [options, names, [source.sample_info for source in sources]]
    if len(msgspec.json.encode(kept)) > MOST_OPTION_BYTES:
        what = f"The options are over the limit of {MOST_OPTION_BYTES >> 20} MiB"
        raise Failure(413, "limit", f"{what}. Put long lists in a matrix or a sample sheet.")
    return JsonRequest(sources, options, names)


class _Name(str):
    """A key that keeps its place in a dict beside an equal one, so that a repeat can be refused."""

    __hash__ = object.__hash__


def _members(body: bytes, deepest: int) -> dict[str, Raw]:
    """The members of the body's object, not yet decoded."""
    if _depth(body) > deepest:
        what = f"The JSON is nested beyond the limit of {deepest} levels"
        raise over_limit(422, "max_json_depth", what, "Send it as /docs describes")
    members = _decode(body, dict[_Name, Raw], "the body")
    for name, count in Counter(map(str, members)).items():
        if count > 1:
            raise InputError(f"{quoted(name)} is given more than once. Give it once.")
    return {str(name): raw for name, raw in members.items()}


def _depth(body: bytes) -> int:
    """Count the brackets outside strings, since msgspec has no limit but the stack."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, bytes({*range(256)} - {*b'[]{}"'})), np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    return steps[~in_string].cumsum(dtype=np.int32).max(initial=0)


def _decode(raw: bytes | Raw, kind: Any, place: str, remedy: str = "See /docs.") -> Any:
    try:
        return msgspec.json.decode(raw, type=kind, dec_hook=_convert)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`$", f"`{place:.60}")
        raise InputError(f"In {place:.60}: {reason:.300}. {remedy}") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        detail = f"The body is not valid JSON ({error}). Write null, not NaN or Infinity."
        raise Failure(400, "request", detail) from error


def _convert(kind: type, decoded: Any) -> Any:
    """Make the types that msgspec lacks. It adds the value's place to a ValueError."""
    if kind is _Name:
        return _Name(decoded)
    try:
        return np.array(msgspec.convert(decoded, Row), np.float64)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace(" - at `$", " in cell `")) from None


def _take(members: dict[str, Raw], *names: str | None) -> dict[str, Raw]:
    """Remove these members, and return those that are not null."""
    taken = {name: members.pop(name) for name in names if name in members}
    return {name: raw for name, raw in taken.items() if raw != Raw(b"null")}


def _take_data(members: dict[str, Raw], field: Input, required: bool) -> list[tuple[str, Any]]:
    """The matrices given for one input, each with the name of its member."""
    given, found = _take(members, field.name, field.several), []
    if len(given) > 1:
        raise InputError(f"Give either {field.name} or {field.several}, not both.")
    for name, raw in given.items():
        if name == field.name:
            found = [(name, _matrix(raw, name))]
        else:
            items = _decode(raw, Annotated[list[Raw], Meta(max_length=MOST_MATRICES)], name)
            found = [(name, _matrix(item, f"{name}[{k}]")) for k, item in enumerate(items)]
    if required and not found:
        several = f', or a list of them as "{field.several}"' if field.several else ""
        raise InputError(f'A matrix is missing. Send it as "{field.name}"{several}. {_A_MATRIX}')
    return found


def _matrix(raw: Raw, place: str) -> StoredData | Matrix:
    if "dataset" in _decode(raw, dict[str, Raw], place, _A_MATRIX):
        return _decode(raw, StoredData, place, _A_MATRIX)
    written = _decode(raw, WrittenMatrix, place, _A_MATRIX)
    try:
        return written.matrix()
    except InputError as error:
        raise InputError(f"In {place}: {error}") from error


def _genes(raw: Raw, field: Input) -> Any:
    """Lists by name have no member that is text, which tells them from a reference."""
    remedy = _GENES[str(field.holds)]
    given = _decode(raw, Names | dict[str, Names | str], field.name, remedy)
    if isinstance(given, dict) and any(isinstance(member, str) for member in given.values()):
        of_job = field.holds == "genes" and "job" in given
        return _decode(raw, FindingsOf if of_job else StoredData, field.name, remedy)
    return PACKERS[str(field.holds)](given)


def _source(field: str, data: Any, file: Path) -> Source:
    if isinstance(data, StoredData):
        return Source(field, data.dataset, data.name and data.name[:LONGEST_NAME], data.sample_info)
    if isinstance(data, FindingsOf):
        return Source(field, data)
    file.parent.mkdir(exist_ok=True)
    pack(data, file)
    return Source(field, file)


def _listed_scores(
    lists: dict[str, Raw], call: Call, options: dict[str, Any]
) -> list[tuple[str, Any]]:
    """One item a stage. Scores sent as `z` or `p` set the option `kind`."""
    (name,), (field,) = lists.keys() - {"ids"}, call.inputs
    if call.holds(options) == "matrix":
        raise InputError(f'groups and outcome go with a matrix, not with "{name}". Leave them out.')
    if name != "scores" and options.setdefault("kind", name) != name:
        raise InputError(f'"{name}" conflicts with kind={options["kind"]!r}. Send "scores".')
    if not field.several:
        return [(field.name, _scores(lists[name], lists.get("ids", b"null"), name))]
    stages = _decode(lists[name], Annotated[list[Raw], Meta(max_length=MOST_STAGES)], name)
    ids = _decode(lists["ids"], list[Raw], "ids") if "ids" in lists else [b"null"] * len(stages)
    if len(ids) != len(stages):
        raise InputError(f'"ids" must hold one list for each of the {len(stages)} stages.')
    return [(field.several, _scores(stages[k], ids[k], f"{name}[{k}]")) for k in range(len(ids))]


def _scores(values: Raw, ids: Raw | bytes, place: str) -> pd.Series | np.ndarray:
    remedy = f"{place} must be a list of numbers, with null for a missing one."
    scores, names = _decode(values, np.ndarray, place, remedy), _decode(ids, Names | None, "ids")
    if names is None:
        return scores  # A Series would have an index, by which a later stage could be matched.
    if len(names) != len(scores):
        raise InputError(f"ids must give one name for each of the {len(scores):,} in {place}.")
    return pd.Series(scores, pd.Index(names, dtype=object))
