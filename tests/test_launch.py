"""Each file of launch/ against its own schema or linter."""

import copy
import subprocess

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
