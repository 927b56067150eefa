"""The bodies of responses that are made from a result or a matrix."""

import io
import itertools
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gpuscreen as gs
from gpuscreen.preprocess.samples import selected
from gpuscreen.report import answers
from gpuscreen.results import Result
from gpuscreen_api.calls import UScoresOptions
from gpuscreen_api.compute.stored import StoredJob

_MOST_BYTES_SENT_BACK = 4 << 20

Body = bytes | Path
"""A long body goes through a file, so that the server never holds it."""


def table_links(result: Result, job: str) -> dict[str, Any]:
    return {
        name: {"rows": len(table), "href": f"/v1/jobs/{job}/{name}"}
        for name, table in result.tables.items()
    }


def result_pieces(result: Result, job: str, rows: int | None = None) -> Iterator[bytes]:
    most = {"edges": answers.EDGES_ANSWERED} if rows is None else dict.fromkeys(result.tables, rows)
    links = table_links(result, job)
    return answers.result_json(result, most, job=job, summary=result.summary(), tables=links)


def result_json(job: StoredJob, rows: int | None, file: Path) -> Body:
    return _spooled(result_pieces(job.result(), job.id, rows), file)


def result_zip(job: StoredJob, format: Any, allow_truncated: bool, file: Path) -> Body:
    with tempfile.TemporaryDirectory() as folder:
        paths = gs.io.write(job.result(), folder, format=format, allow_truncated=allow_truncated)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for path in paths:
                archive.write(path, path.name)
    return file


def uscores(job: StoredJob, options: UScoresOptions, file: Path) -> Body:
    (matrix,) = selected(job.inputs(), options)
    scores = gs.uscores(matrix)
    if options.format == "npy":
        with file.open("wb") as stream:
            np.save(stream, scores)
        return file
    return _spooled(answers.uscores_json(matrix, scores), file)


def _spooled(pieces: Iterator[bytes], file: Path) -> Body:
    start = io.BytesIO()
    for piece in pieces:
        start.write(piece)
        if start.tell() > _MOST_BYTES_SENT_BACK:
            with file.open("wb") as stream:
                stream.writelines(itertools.chain([start.getvalue()], pieces))
            return file
    return start.getvalue()
