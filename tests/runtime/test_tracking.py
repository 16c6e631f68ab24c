"""The W&B mirror, read back from the files that the real library wrote."""

import base64
import json
import struct
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rich.console import Console
from wandb.proto.wandb_internal_pb2 import Record

import vestige
from processes import SEED, findings, wait_until
from vestige import UserError
from vestige.runtime.tracking import mirror, writer
from vestige.runtime.tracking.dashboard import workspace

BLOCK, HEADER = 32768, 7
KEY = "local-" + "0" * 40


def records_in(path):
    """LevelDB's log: blocks of chunks, each after a checksum, a length and a kind. Kinds 1 and 4 end a record."""
    data, place, parts = path.read_bytes(), HEADER, b""
    while place + HEADER <= len(data):
        if (left := BLOCK - place % BLOCK) < HEADER:
            place += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, place)
        parts, place = parts + data[place + HEADER : place + HEADER + length], place + HEADER + length
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


def runs_in(folder):
    found = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        records, history = list(records_in(path)), {}
        for item in (item for record in records for item in record.history.item):
            history.setdefault(item.key or item.nested_key[0], []).append(json.loads(item.value_json))
        files = [entry.path for record in records for entry in record.artifact.manifest.contents]
        found.append((next(record.run for record in records if record.HasField("run")), history, files))
    return found


@pytest.fixture(autouse=True)
def _no_account(monkeypatch, tmp_path):
    for name in "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_MODE", "WANDB_CONFIG_DIR", "WANDB_DIR", "NETRC":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")


def mirrored(smoke, out, command=vestige.run, settings=None, **options):
    return command("smoke", SEED | (settings or {}), out=out, store=smoke / "store", wandb="team/maps", **options)


def test_a_sweep_is_mirrored_whole_under_stable_ids_and_without_a_secret(smoke, tmp_path):
    arguments = smoke, tmp_path / "run", vestige.sweep, {"sweep.space.tolerated_auc": [0.6]}
    (trial,) = mirrored(*arguments, wandb_offline=True)["trials"]
    mirrored(*arguments, wandb_offline=True)
    (one, history, _), (whole, tables, files), (again, _, _) = runs_in(tmp_path / "run")
    assert (one.project, one.entity, one.run_group) == ("maps", "team", whole.run_group)
    assert one.run_id != whole.run_id == again.run_id
    assert history["auc/calibrated"] == [trial["attacks"]["calibrated"]["auc"]]
    assert history["return/target 1"] == trial["training"]["attempts"][0]["curve_returns"]
    assert {"figures/roc_curves", "tables/roc"} <= history.keys()
    assert {"figures/frontier", "tables/trials"} <= tables.keys()
    assert sorted(name for name in files if "tables/" not in name) == ["report.html", "results.json", "trials.csv"]

    records = json.loads((smoke / "run/private/results.json").read_text())["records"]
    secrets = [str(SEED["seed"]), "private/", *(str(record[key])[:10] for record in records for key in ("id", "seed"))]
    written = b"".join(path.read_bytes() for path in tmp_path.glob("run/wandb/**/*") if path.is_file())
    assert [secret for secret in secrets if secret.encode() in written] == []


def test_a_missing_key_is_reported_before_any_work(tmp_path):
    with pytest.raises(UserError, match="W&B has no key"):
        vestige.run("smoke", out=tmp_path / "run", store=tmp_path / "store", wandb="maps")
    assert not (tmp_path / "store").exists()


@pytest.fixture
def server():
    """A W&B server that is down. It notes the credentials of each request."""

    class Down(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(self.headers["Authorization"])
            self.send_error(503)

    with ThreadingHTTPServer(("127.0.0.1", 0), Down) as server:
        server.asked, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def write_settings(path, **settings):
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(["[default]", *(f"{name} = {value}" for name, value in settings.items())]))


@pytest.mark.parametrize("settings", [".config/wandb/settings", "wandb/settings"], ids=["login", "init"])
def test_a_self_hosted_login_is_found_without_asking_the_server(settings, server, tmp_path, monkeypatch):
    write_settings(tmp_path / settings, base_url=f"http://{server.host}")
    (tmp_path / ".netrc").write_text(f"machine {server.host}\n  login user\n  password {KEY}\n")
    monkeypatch.delenv("WANDB_BASE_URL")
    assert mirror.find_login() == {"WANDB_BASE_URL": f"http://{server.host}", "WANDB_API_KEY": KEY}
    assert not server.asked


def test_a_run_goes_to_the_server_of_the_users_folder(server, tmp_path, monkeypatch):
    write_settings(tmp_path / "wandb/settings", base_url=f"http://{server.host}", api_key=KEY)
    write_settings(tmp_path / ".config/wandb/settings", base_url=f"http://{server.host}", api_key="1" * 40)
    monkeypatch.delenv("WANDB_BASE_URL")
    (tmp_path / "run/private").mkdir(parents=True)
    with suppress(InterruptedError), mirror.Mirror("maps", False, tmp_path / "run", Console(quiet=True)) as live:
        live.watch("target 1", {"frames": 1})
        wait_until(lambda: server.asked)
        raise InterruptedError  # or it would wait for the server to come back
    assert server.asked[0] == "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode()


def test_wandb_offline_in_the_users_folder_is_heeded(tmp_path, monkeypatch):
    write_settings(tmp_path / "wandb/settings", mode="offline")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    assert mirror.find_login() == {}


def test_a_key_that_wandb_would_refuse_is_named(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "short")
    with pytest.raises(UserError, match=r"WANDB_API_KEY invalid.*40"):
        mirror.find_login()


@pytest.mark.long
def test_an_outage_leaves_the_run_whole_and_says_how_to_upload_later(smoke, server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_BASE_URL", f"http://{server.host}")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setattr(mirror, "SECONDS_TO_SYNC", 15)
    mirrored(smoke, tmp_path / "run")
    assert server.asked
    assert findings(tmp_path / "run") == findings(smoke / "run")
    assert "wandb sync" in capsys.readouterr().err
    assert len(runs_in(tmp_path / "run")) == 1


def test_the_dashboard_shows_metrics_that_are_logged(smoke, unlearned):
    study, unlearning = findings(smoke / "run"), findings(unlearned / "run")
    logged = {*writer.metrics(study), *writer.metrics(unlearning), "frames"}
    logged |= {name for point in writer.curves(study).values() for name in point}
    panels = [panel for section in workspace("team", "maps").sections for panel in section.panels]
    named = [getattr(panel, field, []) for panel in panels for field in ("x", "y", "metrics")]
    shown = {name for names in named for name in ([names] if isinstance(names, str) else names)}
    assert len(shown) > 8
    assert shown <= logged


def test_losses_and_returns_are_written_while_agents_train(cluster, tmp_path, blank_figures, monkeypatch):
    monkeypatch.setattr(mirror.Mirror, "publish", lambda *arguments, **options: None)  # so only the live run is there
    settings = SEED | {"attacks": "return-only", "step_limit": 30, "recipe.max_frames": 40_000}
    vestige.run("smoke", settings, out=tmp_path / "run", store=tmp_path / "store", wandb_offline=True, quiet=True)
    ((run, history, _),) = runs_in(tmp_path / "run")
    assert (run.job_type, history["frames/target 1"][0]) == ("training", 4096)
    assert {"policy_loss/target 1", "value_loss/shadow 2", "entropy/shadow 1", "return/shadow 1"} <= history.keys()
    assert str(sys.prefix).encode() not in next(tmp_path.glob("run/wandb/*/*.wandb")).read_bytes()
