"""The store on a real S3 server, SeaweedFS, which the test starts on loopback."""

import subprocess
from contextlib import suppress

import pytest
import s3fs

import vestige
from processes import SEED, SMOKE, call, findings, free_port, listens, running, wait_until, without_ray

pytestmark = pytest.mark.tools
STORE = "s3://agents/store"
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}


@pytest.fixture
def s3(tmp_path, monkeypatch):
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={tmp_path}"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=16"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    address = f"http://127.0.0.1:{ports['s3.port']}"
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": address, "AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    with running(command, cwd=tmp_path, stderr=subprocess.DEVNULL):
        wait_until(lambda: listens(ports["s3.port"]))
        files = s3fs.S3FileSystem(key="test", secret="test-secret", endpoint_url=address, use_listings_cache=False)

        def ready():
            with suppress(OSError):
                files.mkdirs("agents", exist_ok=True)
                files.pipe_file("agents/ready", b"yes")
                return True

        wait_until(ready)
        yield files


def test_a_study_is_stored_on_s3_and_a_damaged_agent_is_trained_again(smoke, s3, tmp_path):
    def run(out):
        return vestige.run("smoke", SEED | {"checkpoint_seconds": 0.5}, out=tmp_path / out, store=STORE, quiet=True)

    assert run("first")["agents"] == {"trained": 3, "cached": 0}
    assert s3.find(f"{STORE}/checkpoints") == []
    s3.pipe_file(s3.glob(f"{STORE}/agents/*/arrays.safetensors")[0], b"damaged")
    assert run("second")["agents"] == {"trained": 1, "cached": 2}
    assert findings(tmp_path / "first") == findings(tmp_path / "second") == findings(smoke / "run")
    refused = call(*SMOKE, "--store", STORE, cwd=tmp_path, env=without_ray() | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1), refused.stderr
