"""The records under audit, of any kind. A set never says which of its records are members."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Protocol, Self, TypeVar

import numpy as np


class Record(Protocol):
    @property
    def id(self) -> str:
        """A hash of its content, so that equal records count once."""

    @property
    def features(self) -> np.ndarray:
        """What it looks like without any agent, for the control that sees none."""


R = TypeVar("R", bound=Record)


@dataclass(frozen=True, eq=False)
class RecordSet(Sequence[R]):
    records: Sequence[R]
    owners: Mapping[str, str] = field(default_factory=dict)  # by record id, where they are known
    groups: Mapping[str, str] = field(default_factory=dict)  # the same, of owners who are in one another's records

    def __getitem__(self, index: Any) -> Any:
        return replace(self, records=self.records[index]) if isinstance(index, slice) else self.records[index]

    def __iter__(self) -> Iterator[R]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __add__(self, other: Self) -> Self:
        owners, groups = {**self.owners, **other.owners}, {**self.groups, **other.groups}
        return replace(self, records=[*self.records, *other.records], owners=owners, groups=groups)

    def where(self, chosen: Iterable[Any]) -> Self:
        return replace(self, records=list(compress(self.records, chosen)))

    @property
    def ids(self) -> list[str]:
        return [record.id for record in self.records]

    @property
    def units(self) -> np.ndarray:
        """For each record, the number of its group, or else of its owner. Without either it has one of its own."""
        whose = self.groups or self.owners
        return np.unique([whose.get(record.id, record.id) for record in self.records], return_inverse=True)[1]

    @property
    def unit(self) -> str:
        """What `units` counts, on a log."""
        return "group" if self.groups else "owner" if self.owners else "episode"

    @property
    def traces(self) -> dict[str, list[str]]:
        """By which `purge` finds what derives from them. An owner is found also where the numbers were rounded anew."""
        owners = {self.owners[record.id] for record in self.records if record.id in self.owners}
        return {"saw": sorted({*self.ids}), "owners": sorted(map(self.owner_hash, owners))}

    def owner_hash(self, owner: str) -> str:
        """Another kind of log may use the same names for other people."""
        return hashlib.sha256(f"{self.kind} {owner}".encode()).hexdigest()[:32]

    @property
    @abstractmethod
    def kind(self) -> str:
        """Equal for records of the same task, or of the same shape."""

    @property
    @abstractmethod
    def identity(self) -> Any:
        """Their part in a store key: all that an agent can learn from them, in their order."""

    def features(self) -> np.ndarray:
        """A row for each record, padded with zeros."""
        rows = [record.features for record in self.records]
        width = max(map(len, rows))
        return np.array([np.pad(row, (0, width - len(row))) for row in rows])
