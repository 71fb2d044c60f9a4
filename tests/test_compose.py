"""What docker-compose.yml comes to, as Compose itself reads it. No engine is needed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

FILE = Path(__file__).parents[1] / "docker-compose.yml"


def succeeds(*command):
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture
def configured(tmp_path):
    """Read from a folder of its own, away from any .env of the developer's."""
    commands = [words for words in (["docker-compose"], ["docker", "compose"]) if succeeds(*words, "version")]
    if not commands:
        pytest.skip("needs Docker Compose")

    def read(**variables):
        command = [*commands[0], "-f", FILE, "--project-directory", tmp_path, "config", "--format", "json"]
        environment = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
        return json.loads(subprocess.check_output(command, env=environment))

    return read


def test_by_default_there_is_one_server_on_its_own_volume(configured):
    [server] = configured()["services"].values()
    assert [(volume["type"], volume["target"]) for volume in server["volumes"]] == [("volume", "/data")]
    assert not any(server["environment"].values())


def test_the_cluster_is_private_and_has_no_default_password(configured):
    assert configured(COMPOSE_PROFILES="cluster")["services"]["postgres"]["environment"]["POSTGRES_PASSWORD"] == ""

    project = configured(COMPOSE_PROFILES="cluster", REGRESSD_CLUSTER_PASSWORD="p@ss/word")
    services = project["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["server"]
    assert [list(services[name]["networks"]) for name in ("postgres", "scheduler")] == [["cluster"]] * 2
    assert project["networks"]["cluster"]["internal"]
    assert services["server"]["environment"]["REGRESSD_SCHEDULER"] == "tcp://scheduler:8786"
    assert services["server"]["environment"]["PGPASSWORD"] == services["postgres"]["environment"]["POSTGRES_PASSWORD"]
