"""The store on a real S3 server, SeaweedFS, which the test starts on loopback."""

import json
import subprocess
from contextlib import suppress

import pytest
import s3fs

from processes import SMOKE, call, findings, free_port, listens, running, wait_until, without_ray

pytestmark = pytest.mark.tools
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}


@pytest.fixture
def s3(tmp_path):
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={tmp_path}"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=16"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    address = f"http://127.0.0.1:{ports['s3.port']}"
    environment = without_ray() | KEYS | {"AWS_ENDPOINT_URL": address, "AWS_EC2_METADATA_DISABLED": "true"}
    with running(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL):
        wait_until(lambda: listens(ports["s3.port"]))
        files = s3fs.S3FileSystem(key="test", secret="test-secret", endpoint_url=address, use_listings_cache=False)

        def ready():
            with suppress(OSError):
                files.mkdirs("agents", exist_ok=True)
                files.pipe_file("agents/ready", b"yes")
                return True

        wait_until(ready)
        yield files, environment


def test_a_study_is_stored_on_s3_and_a_damaged_agent_is_trained_again(s3, tmp_path):
    files, environment = s3

    def run(out, store="s3://agents/store", **changes):
        arguments = [*SMOKE, "--store", store, "--out", out, "--set", "checkpoint_seconds=0.5"]
        return call(*arguments, cwd=tmp_path, env=environment | changes)

    assert (first := run("first")).returncode == 0, first.stderr
    assert files.find("agents/store/checkpoints") == []
    files.pipe_file(files.glob("agents/store/agents/*/arrays.safetensors")[0], b"damaged")
    run("second")
    assert json.loads((tmp_path / "second/results.json").read_text())["agents"] == {"trained": 1, "cached": 2}
    assert findings(tmp_path / "first") == findings(tmp_path / "second")
    refused = run("third", AWS_SECRET_ACCESS_KEY="wrong")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1), refused.stderr
