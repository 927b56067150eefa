"""Open an input, and decompress and decode it into blocks of text, within size limits."""

import copy
import io
import itertools
import stat
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.parsing.names import spellings
from gpuscreen.runtime.files import PathName, as_text

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 64 << 20
MAX_LINES_ABOVE = 100_000
MAX_UNPACKED_BYTES = 64 << 30
MAX_EXPANSION = 500
MAX_EXPANSION_IF_HUGE = 50
"""The limit on expansion past MAX_UNPACKED_BYTES."""
FOLDER_BYTES = 20 << 30
"""The size that a folder counts as."""
FREE_BYTES = 64 << 20
"""What a file of any size may expand to."""
_DOUBTFUL_EXPANSION = 25

ENCODING_BYTES = 8 << 20
"""How much of a file is used to detect its encoding."""

# A table has too few letters for a detector to tell other code pages apart. charset-normalizer
# loads faster than chardet, but misjudges even these where symbols are many.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


class Line(NamedTuple):
    number: int
    text: str


class Allowance:
    """The bytes that one input may still expand to, through all its layers of packing."""

    def __init__(self, name: str, packed_bytes: float) -> None:
        self._name = name
        self._left = min(
            max(MAX_UNPACKED_BYTES, MAX_EXPANSION_IF_HUGE * packed_bytes),
            FREE_BYTES + MAX_EXPANSION * packed_bytes,
        )

    def spend(self, size: float) -> None:
        self._left -= size
        if self._left < 0:
            raise InputError(
                f"{self._name} expands beyond the limit of {MAX_EXPANSION} times its size "
                f"({MAX_EXPANSION_IF_HUGE} past {MAX_UNPACKED_BYTES >> 30} GiB). "
                "Unpack it, or save it without compression."
            )


@dataclass(frozen=True)
class Reading:
    """A file being read, with the options of `read` and the notes made so far."""

    file: Path
    allowance: Allowance
    notes: list[str] = field(default_factory=list)
    variables_in: str | None = None
    layer: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    names_from: str | None = None
    columns: Sequence[str] = ()
    skip_columns: Sequence[str] = ()
    decimal_mark: str | None = None

    @property
    def name(self) -> str:
        return as_text(self.file.name)

    def choose(self, option: str, offered: Sequence[str], default: str | None = None) -> str:
        """The one of `offered` that `option` names in any letter case, or the default."""
        wanted = getattr(self, option)
        if wanted is None:
            matches = list(offered) if default is None else [default]
        else:
            matches = spellings(wanted, offered)
        if len(matches) != 1:
            lacks = "" if wanted is None else f"has no {quoted(wanted)}; it "
            raise InputError(
                f"{self.name} {lacks}holds {some_of(offered, 12)}. "
                f"Set {option_name(option)} to one of these."
            )
        return matches[0]


def refuse_column_options(options: Mapping[str, Any], name: str) -> None:
    """For an input whose samples are not the columns of one table."""
    for option in ("columns", "skip_columns"):
        if options.get(option):
            raise InputError(
                f"{option_name(option)} does not apply to {name}, which is not one table of headed "
                f"columns. To leave samples out, set {option_name('skip_samples')} on the screen."
            )


def start_reading(path: PathName) -> Reading:
    """Check that `path` names a folder, or a regular file that can be opened."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    file = Path(path)
    try:
        file = file.expanduser()
        status = file.stat()
        if stat.S_ISDIR(status.st_mode):
            return Reading(file.resolve(), Allowance(file.resolve().name, FOLDER_BYTES))
        if stat.S_ISREG(status.st_mode):
            file.open("rb").close()
            return Reading(file, Allowance(file.name, status.st_size))
    except (FileNotFoundError, NotADirectoryError, ValueError, RuntimeError) as error:
        raise InputError(f"There is no such file: {file}. Check the path.") from error
    except OSError as error:
        raise InputError(
            f"{file.name} cannot be opened ({error.strerror}). Check its path and permissions."
        ) from error
    raise InputError(f"{file.name} is a pipe or a device. Give the file that holds the table.")


@contextmanager
def refusing_damage(file: Path) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into an InputError."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in a Rust library is no Exception
        reason = " ".join(str(error).replace(f"{file.parent}/", "").split())[:200]
        raise InputError(
            f"{file.name} is damaged or cut short ({reason or type(error).__name__}). "
            "Download, copy or save it again."
        ) from error


class _Metered(io.RawIOBase):
    """A decompressed stream that counts its bytes against the file's allowance."""

    def __init__(self, content: Any, file: IO[bytes], reading: Reading, look_ahead: bool) -> None:
        self._content, self._file, self._reading = content, file, reading
        self._look_ahead = look_ahead
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        reading, count = self._reading, self._content.readinto(buffer)
        self._size += count
        if self._look_ahead and self._size > _DOUBTFUL_EXPANSION * self._file.tell():
            self._look_ahead = False
            allowance = copy.copy(reading.allowance)
            allowance.spend(count - self._size)  # the start is about to be counted again
            with decompressed(replace(reading, allowance=allowance)) as whole:
                while whole.read(BLOCK_BYTES):
                    pass
        Allowance(reading.name, self._file.tell()).spend(self._size)  # stops a zip bomb early
        reading.allowance.spend(count)
        return count


@contextmanager
def decompressed(reading: Reading, look_ahead: bool = False) -> Iterator[io.RawIOBase]:
    """The content of a file, whether or not it is compressed.

    Args:
        look_ahead: Measure a file that expands greatly before going on. Parsing is far slower than
            unpacking, and would hold up a refusal.
    """
    from xopen import xopen

    # A stream opened by descriptor has no name, so xopen goes by content and not by suffix.
    with (
        refusing_damage(reading.file),
        reading.file.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
        xopen(file, "rb", threads=0) as content,
    ):
        yield _Metered(content, file, reading, look_ahead)


def text_blocks(reading: Reading) -> Generator[bytes, None, None]:
    """The file as blocks of whole lines in UTF-8, each line ending in a line feed."""
    import chardet

    with decompressed(reading, look_ahead=True) as content:
        stream = io.BufferedReader(content, ENCODING_BYTES)
        found = chardet.detect(
            stream.peek(), max_bytes=ENCODING_BYTES, include_encodings=_ENCODINGS
        )
        encoding = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
        if not encoding.lower().startswith("utf"):
            reading.notes.append(
                f"{reading.name} was read as {encoding}. If names look wrong, save it as UTF-8."
            )
        text = io.TextIOWrapper(stream, encoding)
        # Long blocks parse faster, but those in memory must stay a small share of the file.
        size = min(max(reading.file.stat().st_size // 64, BLOCK_BYTES // 8), BLOCK_BYTES)
        try:
            while block := text.read(size) + (rest := text.readline(MAX_LINE_BYTES)):
                if "\0" in block:
                    raise _not_text(reading)
                if len(rest) == MAX_LINE_BYTES:
                    raise InputError(
                        f"{reading.name} has a line longer than the limit of "
                        f"{MAX_LINE_BYTES >> 20} MiB. Save the table transposed, or as .npy."
                    )
                block += "" if block.endswith("\n") else "\n"
                yield block.replace("\ufeff", "").encode()
        except UnicodeError as error:
            raise _not_text(reading) from error


def _not_text(reading: Reading) -> InputError:
    return InputError(
        f"{reading.name} is not text in one encoding, nor any other format that can be read. "
        "Save the table as TSV or CSV in UTF-8."
    )


class Text:
    """Blocks of text, whose first lines can be looked at before the whole is read once."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._seen: list[bytes] = []
        self.last_blocks: deque[bytes] = deque(maxlen=2)

    def lines(self) -> Iterator[Line]:
        """The lines from the top, as far down as a table may start."""
        number = 0
        for position in itertools.count():
            if position == len(self._seen):
                self._seen += itertools.islice(self._blocks, 1)
            block, start = b"".join(self._seen[position : position + 1]), 0
            while end := block.find(b"\n", start) + 1:
                number += 1
                yield Line(number, block[start : end - 1].decode())
                if number > MAX_LINES_ABOVE:
                    return
                start = end
            if not block:
                return

    def blocks(self) -> Iterator[bytes]:
        seen, self._seen = self._seen, []
        for block in itertools.chain(seen, self._blocks):
            self.last_blocks.append(block)
            yield block
