"""Run the named entries of runs.yaml, or all that have no file yet. A killed run resumes from the store."""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from replication.runs import COMMANDS, file_of, missing


def measure(name: str) -> bool:
    out = Path("runs", "replication", name)
    print(f"{name}: {COMMANDS[name]}", flush=True)
    if subprocess.run([sys.executable, "-m", *shlex.split(COMMANDS[name]), "--out", out]).returncode:
        return False
    shutil.copyfile(out / "results.json", file_of(name))
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names or missing()
    if unknown := [name for name in names if name not in COMMANDS]:
        parser.error(f"runs.yaml does not list {', '.join(unknown)}")
    if failed := [name for name in names if not measure(name)]:
        sys.exit(f"Failed: {', '.join(failed)}")
