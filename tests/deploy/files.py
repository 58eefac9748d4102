"""The deployment files, read as data, and the programs that check them."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import yaml

from tests.support import require_program

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "deploy" / "prometheus"
GRAFANA = ROOT / "deploy" / "grafana"
COMPOSE = ROOT / "docker" / "compose.yaml"
DOCKERFILE = ROOT / "docker" / "Dockerfile"

INSTALL_PROMETHEUS = "Prometheus (Debian: prometheus)"


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


def rules(name: str) -> list[dict[str, Any]]:
    return [rule for group in read_yaml(PROMETHEUS / name)["groups"] for rule in group["rules"]]


def dashboard() -> dict[str, Any]:
    return json.loads((GRAFANA / "dashboards" / "streamctx.json").read_text())


def services() -> dict[str, Any]:
    return read_yaml(COMPOSE)["services"]


def daemon_services() -> dict[str, Any]:
    """Return the services that run the image's own command."""
    return {name: service for name, service in services().items() if "build" in service and "command" not in service}


def stages() -> list[list[tuple[str, str]]]:
    """Return the Dockerfile's instructions and their arguments, by stage."""
    found: list[list[tuple[str, str]]] = []
    for instruction, arguments in re.findall(
        r"^([A-Z]+) (.*)", DOCKERFILE.read_text().replace("\\\n", ""), re.MULTILINE
    ):
        if instruction == "FROM":
            found.append([])
        found[-1].append((instruction, arguments))
    return found


def image(instruction: str) -> str:
    """Return the arguments of an instruction that the last stage has once."""
    (arguments,) = (arguments for name, arguments in stages()[-1] if name == instruction)
    return arguments


def image_settings() -> dict[str, str]:
    """Return the `STREAMCTX_` variables that the image sets."""
    return dict(pair.split("=", 1) for pair in image("ENV").split() if pair.startswith("STREAMCTX_"))


def check(*command: str | Path, **options: Any) -> str:
    """Run a command that must succeed, and return its output."""
    __tracebackhide__ = True
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def promtool(*arguments: str | Path, **options: Any) -> str:
    __tracebackhide__ = True
    return check(require_program("promtool", install=INSTALL_PROMETHEUS), *arguments, **options)
