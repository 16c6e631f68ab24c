import os
import subprocess
import sys

import pytest

ASKING = """
import os, ray
from vestige.runtime.cluster import connect, worker_environment

def threads():
    return os.environ["OMP_NUM_THREADS"]

with connect(cpus=1):
    print(threads(), ray.get(ray.remote(runtime_env=worker_environment())(threads).remote()))
"""


@pytest.mark.long
def test_a_private_clusters_workers_have_one_thread_whatever_the_shell_says():
    printed = subprocess.check_output([sys.executable, "-c", ASKING], env=os.environ | {"OMP_NUM_THREADS": "4"})
    assert printed.split() == [b"4", b"1"]
