"""Keeps records small in memory, since a release holds a hundred thousand questions at once."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, TypeAdapter, ValidationInfo, WrapSerializer

T = TypeVar("T")


class Packed(Sequence[T], Generic[T]):
    """A tuple of records that is held as JSON, in an eighth of the memory. Each pass over it parses that anew."""

    __slots__ = ("_json", "_length", "_type")

    def __init__(self, adapter: TypeAdapter[tuple[T, ...]] | type, records: tuple[T, ...]) -> None:
        """Given the records' type in place of an adapter, it can be sent to another process."""
        self._type, self._json, self._length = adapter, _adapter(adapter).dump_json(records), len(records)

    def __iter__(self) -> Iterator[T]:
        return iter(_adapter(self._type).validate_json(self._json))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __len__(self) -> int:
        return self._length

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


@cache
def _adapter(given: TypeAdapter[Any] | type) -> TypeAdapter[Any]:
    return given if isinstance(given, TypeAdapter) else TypeAdapter(tuple[given, ...])  # type: ignore[valid-type]


def packed_when_read(record_type: type) -> Any:
    """The type of a field that is a tuple of records, and `Packed` where it was read from JSON."""
    plain = tuple[record_type, ...]  # type: ignore[valid-type]

    def pack(records: tuple[Any, ...], info: ValidationInfo) -> Sequence[Any]:
        return Packed(record_type, records) if records and info.mode == "json" else records

    return Annotated[plain, AfterValidator(pack), WrapSerializer(lambda records, write: write(tuple(records)))]


@lru_cache(maxsize=4096)
def _first_alike(record: T) -> T:
    return record


SHARED = AfterValidator(lambda record, info: _first_alike(record) if info.mode == "json" else record)
"""Marks a field whose frozen record is the same in many questions. Read from JSON, they hold one copy of it."""
