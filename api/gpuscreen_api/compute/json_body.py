"""Requests as JSON, decoded in one pass, so that the cells never all exist as Python floats."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from gpuscreen.declare import About, Parameter, check_remote, parameters
from gpuscreen.errors import InputError, quoted
from gpuscreen.io import pack
from gpuscreen.matrix import Matrix
from gpuscreen.mixture.options import MOST_STAGES
from gpuscreen_api.calls import MOST_MATRICES, SCORE_LISTS, Call, DataField
from gpuscreen_api.compute.stored import SampleInfo, sample_sheet
from gpuscreen_api.failures import Failure, over_limit

MOST_OPTION_BYTES = 4 << 20
LONGEST_NAME = 255
ONE_SET_OF_SCORES = (
    'Exactly one set of scores is needed. Upload a table as the field file, or send one of "z", '
    '"p" and "scores" as a list, or a dataset as "data". A matrix goes with groups or outcome.'
)

Scalar = str | int | float | bool | None
Row = list[float | None]
_SampleInfo = Annotated[
    dict[str, list[Scalar]] | None, About("Columns with one entry for each sample.")
]


class Source(NamedTuple):
    """One matrix or table of a request."""

    field: str
    data: str | Path
    """The id of a dataset, or a packed file that is to become one."""
    name: str | None = None
    sample_info: SampleInfo | None = None


class JsonRequest(NamedTuple):
    sources: list[Source]
    options: dict[str, Any]
    treatment_names: list[str] | None


def json_matrix(
    *,
    values: Annotated[list[Row], About("Rows of numbers, with null for a missing value.")],
    variables_in: Annotated[
        Literal["rows", "columns"], About("Whether a variable is a row or a column of `values`.")
    ],
    variables: Annotated[list[str | int] | None, About("One name for each variable.")] = None,
    samples: Annotated[list[str | int] | None, About("One name for each sample.")] = None,
    sample_info: _SampleInfo = None,
) -> Matrix:
    """A matrix written out in JSON."""
    if not values:
        raise InputError("values is empty. Give rows of numbers.")
    for position, row in enumerate(values):
        if len(row) != len(values[0]):
            raise InputError(
                f"values[{position}] has {len(row):,} values, but the first row has "
                f"{len(values[0]):,}. Give rows of equal length, with null for a missing value."
            )
    array = np.array(values, np.float64)
    if variables_in == "rows":
        array = array.T
    sheet = sample_sheet(sample_info, len(array)) if sample_info else None
    return Matrix(array, variables, samples, sheet)


def json_dataset(
    *,
    dataset: Annotated[str, About("The id of a stored dataset.")],
    name: Annotated[str | None, About("What to call it in this job.")] = None,
    sample_info: _SampleInfo = None,
) -> dict[str, Any]:
    """A stored dataset named in JSON."""
    return {"data": dataset, "name": name and name[:LONGEST_NAME], "sample_info": sample_info}


def _member(field: Parameter) -> Any:
    return field.name, list[np.ndarray] if field.name == "values" else field.annotation, None


_DataObject: Any = msgspec.defstruct(
    "DataObject",
    map(_member, (parameters(json_matrix) | parameters(json_dataset)).values()),
    forbid_unknown_fields=True,
)


class _Name:
    """Equal only to itself, so that the body keeps a repeated name and it can be refused."""


_Item: Any = _DataObject | Scalar
_BODY = dict[_Name, _Item | list[_Item | list[Scalar]]]


def take_apart(body: bytes | Path, call: Call, deepest: int, folder: Path) -> JsonRequest:
    """Check a request. Data that is written out in it is packed into files in `folder`."""
    content = body.read_bytes() if isinstance(body, Path) else body
    _check_depth(content, deepest)
    fields = _decode(content.removeprefix(codecs.BOM_UTF8))
    del content

    items = [item for field in call.fields for item in _take_data(fields, field)]
    lists = _take(fields, [*SCORE_LISTS, "ids"] if call.takes_scores else [])
    names = fields.pop("treatment_names", None) if call.name == "persistent" else None
    options = check_remote(call.owner, fields)
    if call.takes_scores and not (items and not lists):
        if items or len(lists.keys() - {"ids"}) != 1:
            raise InputError(ONE_SET_OF_SCORES)
        items = _listed_scores(lists, call, options)
    call.check_together(options)
    if names is not None and not (
        _is_list_of(names, str) and len({*names}) == len(names) == len(items)
    ):
        raise InputError("treatment_names must be a list with a different name for each matrix.")

    sources = [_source(*item, folder / f"data-{k}") for k, item in enumerate(items)]
    kept = [options, names, [source.sample_info for source in sources]]
    if len(msgspec.json.encode(kept)) > MOST_OPTION_BYTES:
        raise Failure(
            413,
            "limit",
            f"The options are over the limit of {MOST_OPTION_BYTES >> 20} MiB. Put long lists in "
            "a matrix or a sample sheet.",
        )
    return JsonRequest(sources, options, names)


def _take(fields: dict[str, Any], names: list[Any]) -> dict[str, Any]:
    taken = {name: fields.pop(name, None) for name in names}
    return {name: value for name, value in taken.items() if value is not None}


def _take_data(fields: dict[str, Any], field: DataField) -> list[tuple[str, str, Any]]:
    """Each matrix of `field`, after its JSON field and its place in the body."""
    several = f', or a list of them as "{field.json_list}"' if field.json_list else ""
    how = (
        f'Send "{field.json}": {{"dataset": ID}} or {{"values": [[...]], "variables_in": "rows"}}'
        f"{several}."
    )
    given = _take(fields, [field.json, field.json_list])
    if len(given) > 1:
        raise InputError(f"Give either {field.json} or {field.json_list}, not both.")
    found = [(name, name, item) for name, item in given.items()]
    if (name := field.json_list or "") in given:
        if not isinstance(given[name], list) or len(given[name]) > MOST_MATRICES:
            raise InputError(f"{name} must be a list of up to {MOST_MATRICES} matrices.")
        found = [(name, f"{name}[{k}]", item) for k, item in enumerate(given[name])]
    if field.required and not found:
        raise InputError(f"A matrix is missing. {how}")
    for _, place, item in found:
        if not isinstance(item, _DataObject):
            raise InputError(f"{place} must be an object. {how}")
    return found


def _source(field: str, place: str, item: Any, file: Path) -> Source:
    if isinstance(item, _DataObject):
        given = {name: v for name, v in msgspec.structs.asdict(item).items() if v is not None}
        build = json_dataset if "dataset" in given else json_matrix
        declared = parameters(build)
        for name in given.keys() - declared.keys():
            raise InputError(f"In {place}, `{name}` does not go with `{next(iter(declared))}`.")
        for name in (name for name in declared if not (declared[name].optional or name in given)):
            raise InputError(f"{place} lacks the required field `{name}`. See /docs.")
        try:
            item = build(**given)
        except InputError as error:
            raise InputError(f"In {place}: {error}") from error
        if build is json_dataset:
            return Source(field, **item)
    file.parent.mkdir(exist_ok=True)
    pack(item, file)
    return Source(field, file)


def _listed_scores(
    lists: dict[str, Any], call: Call, options: dict[str, Any]
) -> list[tuple[str, str, Any]]:
    """One item a stage. Scores sent as `z` or `p` set the option `kind`."""
    ids = lists.pop("ids", None)
    ((name, values),) = lists.items()
    if call.holds(options) == "matrix":
        raise InputError(f'groups and outcome go with a matrix, not with "{name}". Leave them out.')
    if name != "scores" and options.setdefault("kind", name) != name:
        raise InputError(f'"{name}" conflicts with kind={options["kind"]!r}. Send "scores".')
    (field,) = call.fields
    if not field.json_list:
        return [(field.json, name, _scores(values, ids, name))]
    if not isinstance(values, list) or len(values) > MOST_STAGES:
        raise InputError(f'"{name}" must be a list of up to {MOST_STAGES} lists, one a stage.')
    ids = [None] * len(values) if ids is None else ids
    if not isinstance(ids, list) or len(ids) != len(values):
        raise InputError(f'"ids" must hold one list for each of the {len(values)} stages.')
    return [
        (field.json_list, name, _scores(*pair, f"{name}[{k}]"))
        for k, pair in enumerate(zip(values, ids, strict=True))
    ]


def _scores(values: Any, ids: Any, place: str) -> pd.Series | np.ndarray:
    try:
        scores = np.array(msgspec.convert(values, Row), np.float64)
    except msgspec.ValidationError:
        raise InputError(
            f"{place} must be a list of numbers, with null for a missing one."
        ) from None
    if ids is not None and (not _is_list_of(ids, str, int) or len(ids) != len(values)):
        raise InputError(f"ids must give one name for each of the {len(values):,} in {place}.")
    # A Series without ids would have an index, by which a later stage could be matched.
    return scores if ids is None else pd.Series(scores, pd.Index(ids, dtype=object))


def _is_list_of(items: Any, *kinds: type) -> bool:
    return isinstance(items, list) and set(map(type, items)) <= set(kinds)


_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))


def _check_depth(body: bytes, deepest: int) -> None:
    """Count the brackets outside strings, since the decoder has no limit but the stack."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_MARKS), np.uint8)
    quotes = depth = 0
    for piece in np.array_split(marks, range(1 << 20, len(marks), 1 << 20)) if len(marks) else ():
        seen = quotes + np.cumsum(piece == ord('"'))
        depths = depth + np.cumsum(_STEPS[piece] * (seen % 2 == 0))
        if depths.max() > deepest:
            what = f"The JSON is nested beyond the limit of {deepest} levels"
            raise over_limit(422, "max_json_depth", what, "Send it as /docs describes")
        quotes, depth = seen[-1], depths[-1]


def _decode(body: bytes) -> dict[str, Any]:
    names: dict[str, None] = {}

    def convert(kind: type, decoded: Any) -> Any:
        if kind is np.ndarray:
            return _row(decoded)
        if decoded in names:
            raise ValueError(f"{quoted(decoded)} is given more than once")
        names[decoded] = None
        return _Name()

    try:
        members = msgspec.json.decode(body, type=_BODY, dec_hook=convert)
    except msgspec.ValidationError as error:
        reason = str(error).replace("$[...]", next(reversed(names), "")[:60])
        raise InputError(
            f"{reason:.300}. The body is an object of options and matrices, and a matrix is an "
            "object with `dataset`, or `values` and `variables_in` ('rows' or 'columns'); "
            "see /docs."
        ) from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Failure(
            400,
            "request",
            f"The body is not valid JSON ({error}). Write null, not NaN or Infinity.",
        ) from error
    return dict(zip(names, members.values(), strict=True))


def _row(cells: Any) -> np.ndarray:
    """The decoder adds the row's place to a ValueError."""
    try:
        row = np.array(msgspec.convert(cells, Row), np.float64)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace(" - at `$", " in cell `")) from None
    if not len(row):
        raise ValueError("A row is empty")
    return row
