"""The examples' texts in a temporary file, so that a trial can read any of them and hold none."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from longnote.io.storage import Location
from longnote.io.temporary import spill_file


class Documents(Sequence[str]):
    def __init__(self, numbered: Iterable[tuple[int, str]], count: int, scratch: Location) -> None:
        self._file, self._places = spill_file(scratch), np.zeros((count, 2), int)
        weakref.finalize(self, self._file.close)
        for number, text in numbered:
            self._places[number] = self._file.tell(), self._file.write(text.encode())

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: Any) -> Any:
        start, size = self._places[number]
        self._file.seek(start)
        return self._file.read(size).decode()
