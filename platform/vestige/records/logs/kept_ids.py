"""The ids of a retained dataset's episodes, in a file beside it, where its format counts them from 0 again."""

import json
from dataclasses import replace
from itertools import compress
from pathlib import Path

from vestige.records.logs.dataset import Dataset
from vestige_analysis.errors import UserError, check_format

FORMAT = 1


def place_of_ids(dataset: Path) -> Path:
    return Path(f"{dataset.absolute()}.ids.json")


def write_ids(path: Path, dataset: Dataset, chosen: list[bool]) -> None:
    following = max(dataset.next_id, 1 + max(map(int, dataset.ids)))
    path.write_text(json.dumps({"format": FORMAT, "ids": [*compress(dataset.ids, chosen)], "next": following}))


def with_kept_ids(dataset: Dataset, path: Path) -> Dataset:
    """Episodes that have been added since get ids that no removed one had."""
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
        ids, following = [*map(str, content["ids"])], int(content["next"])
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    if (added := len(dataset.ids) - len(ids)) < 0:
        raise UserError(f"it has {len(dataset.ids):,} episodes, and {path.name} has ids for {len(ids):,}")
    ids += map(str, range(following, following + added))
    note = (
        f"Episodes keep the ids that they had at first, which {path.name} lists. They are not their places in the file."
    )
    return replace(dataset, own_ids=ids, next_id=following + added, notes=[*dataset.notes, note])
