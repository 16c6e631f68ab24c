"""Find what still derives from deleted episodes, and on request delete it."""

from pathlib import Path

from vestige.agents.saved import file_hash
from vestige.runtime.store import Store
from vestige.workflows.deletion.ledger import Ledger
from vestige_analysis.errors import Failure


def purge(ledger: Ledger, stores: list[str], delete: bool) -> dict[str, list[str]]:
    """`files` and `entries` are Vestige's to delete. `yours` are inputs, and outputs that have been changed since.

    An entry without a manifest is listed too, since nothing shows what it derives from.
    """
    *earlier, last = ledger.requests
    written = {}
    for number, request in enumerate(earlier, 1):
        # It held episodes that were removed later, or it is an agent that descends from one that did.
        # The requests of one file share their outputs.
        stale = any(one["records"] and one["outputs"] != request["outputs"] for one in ledger.requests[number:])
        for name, digest in request["outputs"].items():
            if stale or (request["verdict"] != "exact" and name.endswith(".d3")):
                written[Path(name)] = digest
    current = set(last["outputs"].values())  # such as a shard that no later request touched
    present = {path: file_hash(path) for path in written if path.is_file()}
    files = [path for path, digest in present.items() if digest == written[path] and digest not in current]
    last_removal = max((number for number, one in enumerate(ledger.requests, 1) if one["records"]), default=0)
    inputs = {Path(path) for request in ledger.requests[:last_removal] for path in request["inputs"]}
    # A later log holds removed people only if they came back in it. The log is the last of a request's inputs.
    grown = [one for one in ledger.requests if one.get("came_back", {}).get("episodes")]
    inputs |= {Path(path) for request in grown for path in request["inputs"][-1:]}
    present_inputs = filter(Path.exists, inputs - written.keys())
    yours = {path for path in present_inputs if not (path.is_file() and file_hash(path) in current)}
    yours |= {path for path, digest in present.items() if digest != written[path]}

    removed, entries, versioned = ledger.gone, [], []
    for location in dict.fromkeys([*stores, *(request["store"] for request in ledger.requests)]):
        store = Store(location)
        versioned += [location] * store.may_keep_versions()
        for key in [key for key, facts in store.facts() if facts is None or removed & {*facts.get("saw", ())}]:
            entries += [f"{location}/{folder}" for folder in store.folders_of(key)]
            for folder in store.folders_of(key) if delete else ():
                store.remove(folder)
    for path in files if delete else ():
        try:
            path.unlink()
        except OSError as error:
            raise Failure(f"cannot delete {path}: {error.strerror}") from None
    found = {"files": [*map(str, files)], "entries": entries, "yours": sorted(map(str, yours))}
    return found | {"versioned": versioned} if versioned else found
