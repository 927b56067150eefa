"""Read the rows of a text table, block by block on a few threads."""

import sys
from collections.abc import Iterator

import numpy as np

from gpuscreen.io.limits import check_shape
from gpuscreen.io.source import Reading, Text
from gpuscreen.io.table.assemble import Table
from gpuscreen.io.table.cells import BlockParser
from gpuscreen.io.table.layout import Layout
from gpuscreen.parsing.numbers import check_decimal_marks
from gpuscreen.runtime.memory import total_bytes
from gpuscreen.runtime.threads import in_order

COMPILED_FROM_BYTES = 16 << 20
"""The length of text that repays loading Numba. Once that is loaded, a 32nd of it will do."""


def read_rows(text: Text, layout: Layout, reading: Reading) -> Table:
    size = reading.file.stat().st_size
    parser = BlockParser(layout, reading)
    texts: dict[int, list[str]] = {column: [] for column in layout.columns.texts}
    spellings: dict[str, str] = {}
    # Joining the blocks at the end would hold the values twice. Untouched pages use no memory.
    width, filled = len(layout.columns.values), 0
    values = np.empty((int(min(2 * size, total_bytes() / 32)) // width, width))
    for rows in in_order(lambda task: parser(*task), _tasks(text, layout.first_line, size)):
        for column, cells in rows.texts.items():
            texts[column] += cells
        start, filled = filled, filled + len(rows.values)
        check_shape(filled, width, reading.name)
        if filled > len(values):
            values.resize((filled + filled // 4, width), refcheck=False)
        values[start:filled] = rows.values
        spellings = rows.spellings | spellings
    check_decimal_marks(spellings, reading.name, "," if layout.separator == ";" else ".")
    values.resize((filled, width), refcheck=False)
    return Table(layout.columns, values, texts, layout.annotation_rows)


def _tasks(text: Text, top: int, file_size: int) -> Iterator[tuple[bytes, int, bool]]:
    """The blocks from line `top` on, each with its first line and whether to run compiled code."""
    enough = COMPILED_FROM_BYTES // (32 if "numba" in sys.modules else 1)
    first_line, length = 1, 0
    for block in text.blocks():
        lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        above, length = max(top - first_line, 0), length + len(block)
        if above < lines and not block.isspace():
            body = block.split(b"\n", above)[-1]
            yield body, first_line + above, max(file_size, length) >= enough
        first_line += lines
