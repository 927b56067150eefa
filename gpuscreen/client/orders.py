"""The arguments of the library's calls, as requests for jobs.

Options are checked here first, so that a mistake costs no upload.
"""

from dataclasses import replace
from os import PathLike
from typing import Any

from gpuscreen.calls import Call
from gpuscreen.client.connection import Connection
from gpuscreen.client.datasets import Dataset, store_value
from gpuscreen.client.jobs import Order
from gpuscreen.declare import check_keywords, check_remote, flattened
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix, as_matrix
from gpuscreen.preprocess import sample_sheet
from gpuscreen.runtime.arrays import to_host


def order(call: Call, connection: Connection, *arguments: Any, **options: Any) -> Order:
    by_name = [
        options.pop(each.name) for each in call.inputs[len(arguments) :] if each.name in options
    ]
    make = _screen if call.group == "screens" else _analysis
    body = (
        make(call, connection, [*arguments, *by_name], options)
        if call.inputs
        else check_keywords(call.options, options)
    )
    return Order(connection, f"/v1/{call.group}/{call.name}", body)


def _screen(
    call: Call, connection: Connection, arguments: list[Any], options: dict[str, Any]
) -> dict[str, Any]:
    from gpuscreen.correlation.kinds import KINDS  # Slow to import, as mixtures are.

    kind, (given, names) = KINDS[call.name], flattened(call.inputs, arguments)
    if not given:
        raise InputError("There are no treatments. Give a matrix for each, or one matrix and by.")
    for data in given:
        _refuse_path(data, "read")
    keywords = kind.option_class.spelled_out(options)
    if not any(isinstance(data, Dataset) for data in given):
        given, keywords = kind.matrices(given, keywords)
    elif kind.shared == "samples" and not isinstance(given[0], Dataset):
        given[:1], keywords = kind.matrices(given[:1], keywords)
    for option in sample_sheet.PER_SAMPLE:
        if sample_sheet.are_values(option, keywords.get(option)):
            raise _needs_column(option)
    body = check_remote(
        call.options,
        {name: value for name, value in keywords.items() if name != "covariates" or value},
    )
    call.options(**body)  # Refuses contradictions.
    references = [reference(connection, matrix_or_dataset(data)) for data in given]
    if (several := call.inputs[0].several) and len(references) > 1:
        return body | {several: references} | ({"treatment_names": names} if names else {})
    return body | {each.name: data for each, data in zip(call.inputs, references, strict=False)}


def _analysis(
    call: Call, connection: Connection, arguments: list[Any], options: dict[str, Any]
) -> dict[str, Any]:
    """A mixture call on scores, on a labelled matrix, or on a list of stages of either."""
    from gpuscreen.mixture import inputs  # Slow to import, and screens do not need it.

    (data,) = arguments
    checked, objects = call.options.checked(options)  # type: ignore[attr-defined]
    if "null" in objects:
        raise InputError(
            "A distribution cannot be sent to a service. Give null_mean, null_sd and null_df."
        )
    body = {option: getattr(checked, option) for option in options.keys() - objects.keys()}
    staged = call.inputs[0].several
    if staged and not (isinstance(data, list | tuple) and data):
        raise InputError("Give a list of stages, each with its own scores.")
    if staged and any(map(callable, data)):
        raise InputError(
            "A function cannot be sent to a service. Set planned_stages and give the stages "
            "measured so far; selected_ids is then what to measure next."
        )
    stages = data if staged else [data]
    if inputs.wants_matrix(options):
        stages, columns = zip(*(_labelled(stage, objects) for stage in stages), strict=True)
        body |= columns[0]
    else:
        for stage in stages:
            _refuse_path(stage, "read_table")
        stages = [
            s if isinstance(s, Dataset | Matrix) else inputs.as_table_or_vector(s) for s in stages
        ]
    references = [reference(connection, stage) for stage in stages]
    return body | ({staged: references} if staged else {"data": references[0]})


def reference(connection: Connection, data: Any) -> dict[str, str]:
    """How a request names `data`, which is stored first if need be."""
    if not isinstance(data, Dataset):
        return {"dataset": store_value(connection, _with_text_categories(data)).id}
    # The same bytes may be stored under another file's name, and results go by this one.
    return {"dataset": data.id} | ({"name": data.name} if data.name else {})


def _with_text_categories(data: Any) -> Any:
    """Parquet keeps only categories of text, and numbered groups must still be groups."""
    if not isinstance(data, Matrix) or data.sample_info is None:
        return data
    info = data.sample_info.copy()
    for heading, values in info.select_dtypes("category").items():
        info[heading] = values.cat.rename_categories(str)
    return replace(data, sample_info=info)


def matrix_or_dataset(data: Any) -> Matrix | Dataset:
    if isinstance(data, Dataset):
        return data
    _refuse_path(data, "read")
    matrix = as_matrix(data)
    return replace(matrix, values=to_host(matrix.values))


def _refuse_path(data: Any, reader: str) -> None:
    if isinstance(data, str | PathLike):
        raise InputError(f"Got a path. Upload it first: client.{reader}({str(data)!r}).")


def _labelled(data: Any, labels: dict[str, Any]) -> tuple[Matrix | Dataset, dict[str, Any]]:
    """The matrix, with any labels given as values in its sample sheet, and those columns' names."""
    if isinstance(data, Dataset):
        if labels:
            raise _needs_column(next(iter(labels)))
        return data, {}
    _refuse_path(data, "read")
    matrix, columns = sample_sheet.attach(data, as_matrix(data), labels)
    return matrix_or_dataset(matrix), columns


def _needs_column(option: str) -> InputError:
    return InputError(
        f"With a stored dataset, {option} must name a column of its sample sheet. "
        "To give a value for each sample, pass the matrix itself."
    )
