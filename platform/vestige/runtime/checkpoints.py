"""An unfinished job's state in the store. Two places take turns, so a kill while one is written leaves the other."""

from contextlib import suppress

from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import Failure

NUMBER = "checkpoint"


class Checkpoints:
    def __init__(self, store: Store, key: str) -> None:
        self._store, self._places = store, [f"checkpoints/{key.rpartition('/')[2]}-{turn}" for turn in range(2)]
        found = filter(None, map(store.get, self._places))
        self.latest = max(found, key=lambda entry: entry.facts[NUMBER], default=None)

    def save(self, entry: Entry) -> None:
        number = self.latest.facts[NUMBER] + 1 if self.latest else 0
        self.latest = Entry(entry.arrays, entry.facts | {NUMBER: number})
        self._store.put(self._places[number % 2], self.latest)

    def discard(self) -> None:
        """A store that forbids deleting must not fail a finished job. `purge` finds what is left."""
        for place in self._places if self.latest else ():
            with suppress(Failure):
                self._store.remove(place)
