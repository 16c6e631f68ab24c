"""Each file of launch/ against its own schema or linter."""

import copy
import re
import subprocess
import sys

import jsonschema
import kubernetes_validate
import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from processes import ROOT

LAUNCH = ROOT / "launch"


@pytest.mark.parametrize("name", ["aws.yaml", "hosts.yaml"])
def test_the_launcher_accepts_the_file_and_keeps_the_cluster_closed(name):
    config = prepare_config(yaml.safe_load((LAUNCH / name).read_text()))  # with Ray's defaults filled in
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "0.0.0.0" not in str(config)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(config | {"auth_mod": "token"})


def test_the_rayjobs_pods_and_claim_meet_the_schema_of_kubernetes():
    claim, job = yaml.safe_load_all((LAUNCH / "rayjob.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    assert (cluster["authOptions"], cluster["rayVersion"]) == ({"mode": "token"}, ray.__version__)
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    groups = cluster["headGroupSpec"], *cluster["workerGroupSpecs"]
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]} for group in groups]
    for resource in claim, *pods:
        kubernetes_validate.validate(resource, "1.33", strict=True)
    wrong = copy.deepcopy(pods[0])
    wrong["spec"]["containers"][0]["volumMounts"] = []
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(wrong, "1.33", strict=True)


def test_the_image_names_its_users_home_and_later_installs_keep_to_its_constraints():
    image = (LAUNCH / "Containerfile").read_text()
    assert re.search(r"^ENV .*\bHOME=/home/ray\b", image, re.MULTILINE)
    assert "WORKDIR /opt/vestige\nCOPY constraints.txt" in image
    assert "\nbotocore==" in (ROOT / "constraints.txt").read_text()
    (install,) = yaml.safe_load((LAUNCH / "aws.yaml").read_text())["head_setup_commands"]
    assert "--constraint /opt/vestige/constraints.txt" in install


def test_slurms_head_node_keeps_the_users_own_packages(tmp_path):
    """Stand-ins for Slurm run each step here, and the one for Ray writes down where Python would look."""
    programs = {
        "scontrol": "echo node",
        "getent": "echo 127.0.0.1",
        "srun": 'shift 3; exec "$@"',
        "ray": f"cd {tmp_path}; python -c 'import site; print(site.getuserbase())' > draft; mv draft seen",
        "python": f'exec {sys.executable} "$@"',
        "timeout": f"while [ ! -e {tmp_path}/seen ]; do sleep 0.1; done",
        "vestige": "true",
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": "/home/someone", "TMPDIR": str(tmp_path)}
    variables |= {"SLURM_JOB_NODELIST": "node", "SLURM_JOB_ID": "1"}
    subprocess.run(["bash", LAUNCH / "slurm.sh"], env=variables, check=True, timeout=60)
    assert (tmp_path / "seen").read_text() == "/home/someone/.local\n"


@pytest.mark.tools
@pytest.mark.parametrize(
    ("linter", "name", "mistake"),
    [
        (["shellcheck"], "slurm.sh", "echo $nothing"),
        (["shellcheck"], "submit.sh", "echo $nothing"),
        (["dockerfile-utils", "lint"], "Containerfile", "CPY a b"),
    ],
)
def test_the_linter_passes_the_file_and_would_catch_a_mistake(linter, name, mistake, tmp_path):
    result = subprocess.run([*linter, LAUNCH / name], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")
    (tmp_path / name).write_text((LAUNCH / name).read_text() + mistake)
    assert subprocess.run([*linter, tmp_path / name], capture_output=True).returncode == 1
