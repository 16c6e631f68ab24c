"""Time and peak memory of the calibrated attack, the statistics and the report, on a large synthetic study."""

import argparse
import json
import resource
import tempfile
import time

import numpy as np

from vestige_analysis import analyse, calibrate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000)
    parser.add_argument("--shadows", type=int, default=64)
    parser.add_argument("--signals", type=int, default=25, help="as many as `calibrated` has on a map")
    sizes = parser.parse_args()

    rng = np.random.default_rng(0)
    member = rng.random((1 + sizes.shadows, sizes.records)) < 0.5
    signals = rng.normal(0.3 * member[..., None] + rng.normal(size=(sizes.records, sizes.signals)))

    start = time.perf_counter()
    scores = {
        name: calibrate(signals[0], signals[1:], member[1:], out_only=out_only)
        for name, out_only in [("calibrated", False), ("calibrated-out", True)]
    }
    with tempfile.TemporaryDirectory() as folder:
        results = analyse(scores, member[0], out=folder, fair_coins=True)
    measured = {
        "seconds": round(time.perf_counter() - start, 1),
        "peak_gigabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),  # KiB on Linux
        "auc": round(results["attacks"]["calibrated"]["auc"], 3),
    }
    print(json.dumps(vars(sizes) | measured))


if __name__ == "__main__":
    main()
