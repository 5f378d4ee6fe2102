"""What the writers of Parquet and ORC share."""

import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

import pyarrow as pa

from partitioners.formats.base import closing_writer
from partitioners.formats.table_schema import listed
from partitioners.order.key_spec import Key

# The keys that the rows are sorted by, each with the places of its column and fields.
type Order = Sequence[tuple[Key, tuple[int, ...]]]


class TableOutput(ABC):
    """A picklable plan for files of one schema."""

    suffix: str
    write_nbytes: int  # the rows to gather for each write
    notes: Sequence[str] = ()  # on what the files do not take over from their inputs

    @abstractmethod
    def writer(self, stream: BinaryIO) -> AbstractContextManager[Callable[[pa.RecordBatch], object]]:
        """Writes one file, which is valid with no rows too. It leaves the stream open."""

    def skip_by(self, paths: Sequence[tuple[int, ...]]) -> None:  # noqa: B027
        """Has files say all they can of these columns. Rows with NaN in one of them must come in few stretches."""


def shared_entries(
    footers: Sequence[Iterable[tuple[bytes, bytes]]],
    worked_out: Mapping[bytes, bytes | None],
    outdated: tuple[bytes, ...],
) -> tuple[dict[bytes, bytes], list[str]]:
    """The entries that all footers have and those `worked_out` anew, and a note on the rest.

    `outdated` are the starts of names that cannot stay.
    """
    counts = Counter(pair for footer in footers for pair in footer if pair[0] not in worked_out)
    kept = {name: value for (name, value), n in counts.items() if n == len(footers) and not name.startswith(outdated)}
    dropped = {name for name, _ in counts} - kept.keys()
    note = f"These footer entries are dropped, as they do not hold for the whole output: {listed(dropped)}."
    return kept | {name: value for name, value in worked_out.items() if value is not None}, [note] * bool(dropped)


class EndingSink(io.RawIOBase):
    """Passes a file's bytes on, but holds back those that its writer adds as it closes, to let us edit the footer."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._nbytes = stream, 0
        self._end: bytearray | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._nbytes

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._nbytes += len(data)
        if self._end is None:
            self._stream.write(data)
        else:
            self._end += memoryview(data)
        return len(data)

    @contextmanager
    def closing(self, writer: object, edit: Callable[[bytearray], None]) -> Iterator[None]:
        with closing_writer(writer):
            try:
                yield
            finally:
                self._end = bytearray()
        edit(self._end)
        self._stream.write(self._end)
