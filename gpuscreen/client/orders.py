"""Turn the arguments of a library call into a request for a job.

Options are checked before any data is stored, so that a mistake costs no upload.
"""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuscreen.calls import Call
from gpuscreen.client.connection import Connection
from gpuscreen.client.datasets import Dataset, reference, refuse_path, to_matrix
from gpuscreen.client.jobs import Job, Order
from gpuscreen.declare import check_keywords, check_remote, flattened
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess import sample_sheet

if TYPE_CHECKING:
    from gpuscreen.correlation.kinds.base import BaseKind

Options = dict[str, Any]


def order(call: Call, connection: Connection, arguments: Sequence[Any], options: Options) -> Order:
    """Check the options, store the data, and return the request without sending it."""
    arguments, options = list(arguments), dict(options)
    if call.keyword_inputs:
        body = _named_body(call, connection, arguments, options)
        return Order(connection, f"/v1{call.path}", body)
    for name in list(inspect.signature(call.function).parameters)[: len(call.inputs)]:
        if name in options:  # Data given by keyword, as in cross(a, b=traits).
            arguments.append(options.pop(name))
    if call.kind:
        body = _screen_body(call, call.kind, connection, arguments, options)
    elif call.inputs:
        body = _mixture_body(call, connection, arguments, options)
    elif arguments:
        raise InputError(f"{call.name} takes no data. Give its options by name.")
    else:
        body = check_keywords(call.options, options)
    return Order(connection, f"/v1{call.path}", body)


def _named_body(
    call: Call, connection: Connection, arguments: list[Any], options: Options
) -> Options:
    """For a call that takes gene sets or genes besides a matrix, in whichever order."""
    from gpuscreen.io.gene_lists import PACKERS  # Slow to import.

    try:
        given = inspect.signature(call.function).bind_partial(*arguments).arguments | options
    except TypeError:
        raise InputError(f"Got {len(arguments)} arguments. Give the options by name.") from None
    data = {each: given.pop(each.name, None) for each in (*call.inputs, *call.keyword_inputs)}
    for each, value in data.items():
        if value is None and each.required:
            raise InputError(f"{each.name} is required. {each.help}")
        if value is not None and each.holds and not isinstance(value, Dataset | Job):
            data[each] = PACKERS[each.holds](value)
    (matrix,) = (data.pop(each) for each in call.inputs)
    if call.kind:
        body = _screen_body(call, call.kind, connection, [matrix], given)
    else:
        body = check_remote(call.options, given)
        if matrix is not None:
            body[call.inputs[0].name] = reference(connection, _as_background(matrix))
    for each, value in data.items():
        if isinstance(value, Job):
            body[each.name] = {"job": value.wait().id}
        elif value is not None:
            body[each.name] = reference(connection, value, each.holds)
    return body


def _as_background(given: Any) -> Any:
    """Only the names count, so a list of them travels as a matrix of one sample."""
    if isinstance(given, list | tuple | set) or getattr(given, "ndim", 0) == 1:
        return Matrix(np.zeros((1, len(given))), list(given))
    return to_matrix(given)


def _screen_body(
    call: Call,
    kind: "type[BaseKind]",
    connection: Connection,
    arguments: list[Any],
    options: Options,
) -> Options:
    data, names = flattened(call.inputs, arguments)
    if not data:
        raise InputError("There are no treatments. Give a matrix for each, or one matrix and by.")
    for matrix in data:
        refuse_path(matrix, "read")
    options = kind.option_class.spelled_out(options)
    # Values for each sample travel in the sample sheets. Matrices that share samples need one.
    if not any(isinstance(matrix, Dataset) for matrix in data):
        data, options = kind.matrices(data, options)
    elif kind.shared == "samples" and not isinstance(data[0], Dataset):
        data[:1], options = kind.matrices(data[:1], options)
    _refuse_per_sample_values(options)
    if not options.get("covariates"):
        options.pop("covariates", None)
    body = check_remote(call.options, options)
    call.options(**body)  # Refuses options that contradict each other.

    references = [reference(connection, to_matrix(matrix)) for matrix in data]
    if not call.inputs[0].several or len(data) == 1:
        return body | dict(zip([each.name for each in call.inputs], references, strict=False))
    if names:
        body["treatment_names"] = names
    return body | {call.inputs[0].several: references}


def _mixture_body(
    call: Call, connection: Connection, arguments: list[Any], options: Options
) -> Options:
    from gpuscreen.mixture import inputs  # Slow to import.

    checked, objects = call.options.checked(options)  # type: ignore[attr-defined]
    if "null" in objects:
        raise InputError(
            "A distribution cannot be sent to a service. Give null_mean, null_sd and null_df."
        )
    body = {name: getattr(checked, name) for name in options.keys() - objects.keys()}
    several, (stages, _) = call.inputs[0].several, flattened(call.inputs, arguments)
    if several and not (isinstance(arguments[0], list | tuple) and stages):
        raise InputError("Give a list of stages, each with its own scores.")
    if several and any(map(callable, stages)):
        raise InputError(
            "A function cannot be sent to a service. Set planned_stages and give the stages "
            "measured so far; selected_ids is then what to measure next."
        )
    for k, data in enumerate(stages):
        if isinstance(data, Dataset):
            _refuse_per_sample_values(objects)
        elif inputs.wants_matrix(options):
            stages[k], columns = sample_sheet.attach(data, to_matrix(data), objects)
            body |= columns
        elif not isinstance(data, Matrix):  # The service says what a Matrix lacks.
            refuse_path(data, "read_table")
            if "covariates" in objects:
                raise InputError("covariates goes with a matrix and its groups or outcome.")
            stages[k] = inputs.as_table_or_vector(data)

    references = [reference(connection, data) for data in stages]
    return body | ({several: references} if several else {"data": references[0]})


def _refuse_per_sample_values(options: Options) -> None:
    for name in sample_sheet.PER_SAMPLE:
        if sample_sheet.are_values(name, options.get(name)):
            raise InputError(
                f"With a stored dataset, {name} must name a column of its sample sheet. "
                "To give a value for each sample, pass the matrix itself."
            )
