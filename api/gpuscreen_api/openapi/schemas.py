"""Pydantic models and OpenAPI entries, derived from the library's declarations.

They describe requests and responses. Requests are checked by the declarations themselves and
results are not validated again, which on a large matrix would cost more than the screen.
"""

import dataclasses
import functools
import operator
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pandas as pd
from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model

from gpuscreen.declare import REQUIRED, Owner, Parameter, description, parameters, remote_parameters
from gpuscreen.io import read
from gpuscreen.io.per_file import ATTACHMENTS
from gpuscreen_api.calls import SCORE_LISTS, Call
from gpuscreen_api.compute.json_body import FindingsOf, Names, Row, StoredData, WrittenMatrix
from gpuscreen_api.documents import Problem, ResultLinks

_BOUNDS = {"above": "gt", "at_least": "ge", "below": "lt", "at_most": "le"}
_REFERENCE = "#/components/schemas/{model}"


@functools.cache
def response_model(declared: type, *, row: bool = False) -> type[BaseModel]:
    """The model of a result dataclass, or of one row of a table."""
    fields: dict[str, Any] = {}
    for name, parameter in parameters(declared).items():
        kind = _with_models(parameter.annotation, parameter.about.row)
        if row and kind is float:
            kind = float | None  # JSON has no NaN or infinity
        # A column with a default is one that only some screens have.
        absent = row and parameter.default is not REQUIRED
        fields[name] = kind, Field(None if absent else ..., description=parameter.about.help)
    config = ConfigDict(extra="allow" if row else "ignore")
    title = f"{declared.__name__}Row" if row else declared.__name__
    return create_model(title, __doc__=_summary(declared), __config__=config, **fields)


@functools.cache
def job_result_model(declared: type) -> type[BaseModel]:
    """The model of a result, with what a job adds to it."""
    return create_model(
        f"Job{declared.__name__}",
        __doc__=_summary(declared),
        __base__=(ResultLinks, response_model(declared)),
        # It has no source, which pydantic would search the whole stack for.
        __cls_kwargs__={"use_attribute_docstrings": False},
    )


def _with_models(annotation: Any, columns: type | None) -> Any:
    if annotation is pd.DataFrame:
        record = response_model(columns, row=True) if columns else dict[str, Any]
        return list[record]  # type: ignore[valid-type]
    if dataclasses.is_dataclass(annotation):
        return response_model(annotation)  # type: ignore[arg-type]
    origin = get_origin(annotation)
    members = tuple(_with_models(member, columns) for member in get_args(annotation))
    if origin in (Union, types.UnionType):
        return functools.reduce(operator.or_, members)
    return origin[members] if origin in (list, dict) else annotation


def _summary(owner: type) -> str | None:
    line = description(owner)[0]
    # A dataclass without a docstring is given its signature for one.
    return None if line.startswith(f"{owner.__name__}(") else line


def query_parameters(owner: Owner) -> dict[str, Any]:
    """The OpenAPI entry of a route that takes the options of `owner` in its query."""
    return {
        "parameters": [
            {
                "name": name,
                "in": "query",
                "description": parameter.about.help,
                "required": parameter.default is REQUIRED,
                "schema": TypeAdapter(_text_type(parameter)).json_schema() | _default(parameter),
            }
            for name, parameter in remote_parameters(owner).items()
        ]
    }


def request_body(call: Call, examples: dict[str, Any] | None = None) -> dict[str, Any]:
    """The OpenAPI entry of a route that takes data and options, as a form or as JSON."""
    files: dict[str, Any] = {}
    json: dict[str, Any] = {}
    for field in call.inputs:
        upload = list[UploadFile] if field.several else UploadFile
        files[field.file] = _field(upload, field.help, required=field.required)
        required = field.required and not (field.several or call.takes_scores)
        json[field.name] = _field(_DATA, field.help, required=required)
        if field.several:
            json[field.several] = _field(list[_DATA], f"In place of `{field.name}`.")  # type: ignore[valid-type]
    for field in call.keyword_inputs:
        files[field.name] = _field(UploadFile, field.help, required=field.required)
        json[field.name] = _field(_LISTS[str(field.holds)], field.help, required=field.required)
    if call.takes_names:
        json["treatment_names"] = _field(list[str], "By default, the names of the files.")
    if call.takes_scores:
        json |= _score_lists(staged=call.inputs[0].several is not None)
    for name, parameter in remote_parameters(call.options).items():
        json[name] = _option(parameter, _json_type(parameter))
    title = call.name.title().replace("-", "")
    content = form_content(title, call.options, files) | {
        "application/json": {"schema": _reference(_closed_model(f"{title}Request", json))}
    }
    if examples:
        content["application/json"]["examples"] = {
            name: {"value": value} for name, value in examples.items()
        }
    return {"requestBody": {"required": True, "content": content}}


def form_content(title: str, owner: Owner, files: dict[str, Any]) -> dict[str, Any]:
    """A form with the options of `owner`. With files, it has what goes with reading them."""
    form, options = dict(files), remote_parameters(owner)
    if files:
        form |= {name: file_field(about) for name, about in ATTACHMENTS.items()}
        options = remote_parameters(read) | options
    for name, parameter in options.items():
        form[name] = _option(parameter, _text_type(parameter))
    return {"multipart/form-data": {"schema": _reference(_closed_model(f"{title}Form", form))}}


def file_field(about: str) -> tuple[Any, Any]:
    return _field(UploadFile, about)


def _score_lists(*, staged: bool) -> dict[str, Any]:
    lists: dict[str, Any] = {
        name: (list[float | None], about) for name, about in SCORE_LISTS.items()
    }
    lists["ids"] = list[str | int], "One name for each score."
    return {
        name: _field(list[kind], f"For each stage: {about}") if staged else _field(kind, about)  # type: ignore[valid-type]
        for name, (kind, about) in lists.items()
    }


def complete_components(document: dict[str, Any]) -> None:
    """Add the models that FastAPI has not seen: of problems, and those left in each operation."""
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    for path in document["paths"].values():
        for operation in path.values():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                schemas.update(content["schema"].pop("$defs", {}))


def _one_value(parameter: Parameter) -> Any:
    if parameter.choices:
        return Literal[parameter.choices]
    bounds: dict[str, Any] = {_BOUNDS[word]: bound for word, bound in parameter.bounds.items()}
    return Annotated[parameter.kind, Field(**bounds)]


def _text_type(parameter: Parameter) -> Any:
    one = _one_value(parameter)
    if parameter.optional and parameter.default is not None and parameter.kind is not str:
        one |= Literal["none"]
    return list[one] if parameter.many else one  # type: ignore[valid-type]


def _json_type(parameter: Parameter) -> Any:
    one = _one_value(parameter)
    kind = one | list[one] if parameter.many else one  # type: ignore[valid-type]
    return kind | None if parameter.optional else kind


def _default(parameter: Parameter) -> dict[str, Any]:
    shown = isinstance(parameter.default, str | int | float)
    return {"default": parameter.default} if shown else {}


def _option(parameter: Parameter, kind: Any) -> tuple[Any, Any]:
    if default := _default(parameter):
        return kind, Field(**default, description=parameter.about.help)
    return _field(kind, parameter.about.help, required=parameter.default is REQUIRED)


def _field(kind: Any, about: str, *, required: bool = False) -> tuple[Any, Any]:
    # A factory makes a field optional without putting a default in its schema.
    optional: dict[str, Any] = {} if required else {"default_factory": lambda: None}
    return kind, Field(description=about, **optional)


def _closed_model(name: str, fields: dict[str, Any]) -> type[BaseModel]:
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _reference(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(ref_template=_REFERENCE)
    definitions = schema.pop("$defs", {}) | {model.__name__: schema}
    return {"$ref": _REFERENCE.format(model=model.__name__), "$defs": definitions}


def _object(title: str, owner: Owner, **kinds: Any) -> Any:
    """The model of a declared structure. `kinds` replace the types of some fields."""
    declared = parameters(owner).items()
    fields = {name: _option(item, kinds.get(name, item.annotation)) for name, item in declared}
    return _closed_model(title, fields)


_STORED = _object("StoredData", StoredData)
_DATA = _STORED | _object("Matrix", WrittenMatrix, values=list[Row])
_LISTS = {
    "gene_sets": _STORED | dict[str, Names],
    "genes": _STORED | _object("FindingsOf", FindingsOf) | Names | dict[str, Names],
}
