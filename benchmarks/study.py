"""Wall time and peak memory of `vestige run ARGUMENTS...`, as one line of JSON. Give it an empty --store.

Memory is the proportional set size of the command and all its children, so shared pages count once. Linux only.
"""

import json
import sys
import time
from contextlib import suppress

import psutil


def gigabytes(driver):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in driver, *driver.children(recursive=True):
            total += process.memory_full_info().pss
    return total / 1e9


def main():
    start, peak = time.perf_counter(), 0
    driver = psutil.Popen([sys.executable, "-m", "vestige", "run", *sys.argv[1:]], stdout=sys.stderr)
    while driver.poll() is None:
        peak = max(peak, gigabytes(driver))
        time.sleep(2)
    measured = {"seconds": round(time.perf_counter() - start), "peak_gigabytes": round(peak, 1)}
    print(json.dumps({"run": " ".join(sys.argv[1:]), **measured}))
    sys.exit(driver.returncode)


if __name__ == "__main__":
    main()
