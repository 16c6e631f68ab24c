"""Wall time and peak memory of `vestige run ARGUMENTS...`, as one line of JSON. Give it an empty --store.

Memory is the proportional set size of the command and all its children, so shared pages count once. Linux only.
"""

import json
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def processor():
    """Its name, and which it has of the instructions that decide the speed of a matrix product."""
    facts = dict(re.findall(r"^(model name|flags)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    wide = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in facts.get("flags", "").split()]
    return {"name": facts.get("model name"), "instructions": wide}


def gigabytes(driver):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in driver, *driver.children(recursive=True):
            total += process.memory_full_info().pss
    return total / 1e9


def measured(*arguments, pause=2):
    start, peak = time.perf_counter(), 0
    driver = psutil.Popen([sys.executable, "-m", "vestige", *arguments], stdout=sys.stderr)
    while driver.poll() is None:
        peak = max(peak, gigabytes(driver))
        with suppress(psutil.TimeoutExpired):
            driver.wait(pause)
    if driver.returncode:
        sys.exit(driver.returncode)
    return {"seconds": round(time.perf_counter() - start, 1), "peak_gigabytes": round(peak, 1)}


def main():
    print(json.dumps({"run": " ".join(sys.argv[1:]), **measured("run", *sys.argv[1:])}))


if __name__ == "__main__":
    main()
