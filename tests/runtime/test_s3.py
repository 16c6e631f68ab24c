"""The store on a real S3 server, SeaweedFS, which the test starts on loopback."""

import os
import subprocess
from contextlib import suppress
from unittest import mock

import pytest
import s3fs

import vestige
from processes import SEED, SMOKE, call, findings, free_port, listens, running, wait_until, without_ray
from vestige.runtime.store import Entry, Store

pytestmark = pytest.mark.tools
STORE = "s3://agents/store"
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """One server for all tests: fsspec would hold on to the first one's address."""
    folder = tmp_path_factory.mktemp("s3")
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=16"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    address = f"http://127.0.0.1:{ports['s3.port']}"
    with (
        mock.patch.dict(os.environ, KEYS, AWS_ENDPOINT_URL=address, AWS_EC2_METADATA_DISABLED="true"),
        running(command, cwd=folder, stderr=subprocess.DEVNULL),
    ):
        wait_until(lambda: listens(ports["s3.port"]))
        files = s3fs.S3FileSystem(key="test", secret="test-secret", endpoint_url=address, use_listings_cache=False)

        def ready():
            with suppress(OSError):
                files.mkdirs("agents", exist_ok=True)
                files.pipe_file("agents/ready", b"yes")
                return True

        wait_until(ready)
        yield files


@pytest.mark.long
def test_a_study_is_stored_on_s3_and_a_damaged_agent_is_trained_again(smoke, s3, tmp_path):
    def run(out):
        return vestige.run("smoke", SEED | {"checkpoint_seconds": 0.1}, out=tmp_path / out, store=STORE, quiet=True)

    with mock.patch.object(Store, "put", autospec=True, side_effect=Store.put) as put:
        assert run("first")["agents"] == {"trained": 3, "cached": 0}
    assert any(write.args[1].startswith("checkpoints/") for write in put.call_args_list)
    assert s3.glob(f"{STORE}/checkpoints/*/*") == []  # SeaweedFS, unlike S3, may keep their empty folders
    s3.pipe_file(s3.glob(f"{STORE}/agents/*/arrays.safetensors")[0], b"damaged")
    assert run("second")["agents"] == {"trained": 1, "cached": 2}
    assert findings(tmp_path / "first") == findings(tmp_path / "second") == findings(smoke / "run")
    refused = call(*SMOKE, "--store", STORE, cwd=tmp_path, env=without_ray() | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1), refused.stderr


def test_a_store_that_is_a_whole_bucket_lists_its_entries(s3):
    store = Store("s3://agents")
    store.prepare()
    store.put("probes/one", Entry({}, {"size": 1}))
    assert list(store.facts()) == [("probes/one", {"size": 1})]


def test_a_bucket_says_whether_it_keeps_old_versions(s3):
    s3.mkdir("history")
    assert not Store("s3://history/store").may_keep_versions()
    s3.make_bucket_versioned("history")
    assert Store("s3://history/store").may_keep_versions()
