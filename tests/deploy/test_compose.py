"""The Compose file, and how its services and Grafana's provisioning refer to each other."""

import json
import shutil
import subprocess
from pathlib import Path, PurePosixPath

import pytest

from tests.deploy.files import (
    COMPOSE,
    DOCKERFILE,
    GRAFANA,
    PROMETHEUS,
    check,
    daemon_services,
    dashboard,
    image,
    image_settings,
    read_yaml,
    services,
)
from tests.support import unavailable
from tests.support.broker import KAFKA_VERSION
from tests.support.command import environment, request, streamctx


@pytest.fixture(scope="module")
def resolved(tmp_path_factory):
    """The services as `docker compose config` gives them, which needs no engine."""
    env = environment(DOCKER_HOST=f"unix://{tmp_path_factory.mktemp('docker')}/none.sock")
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version", "--short"], env=env, capture_output=True, check=False)
            if version.returncode == 0 and not version.stdout.startswith(b"1."):
                return json.loads(check(*command, "--file", COMPOSE, "config", "--format", "json", env=env))["services"]
    return unavailable("Compose is not on PATH: install Docker Compose 2 or newer (conda-forge: docker-compose)")


@pytest.mark.programs
def test_ports_are_published_on_loopback_only(resolved):
    ports = [port for service in resolved.values() for port in service.get("ports", ())]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)
    assert not any("network_mode" in service for service in resolved.values())


@pytest.mark.programs
def test_what_is_built_or_mounted_exists(resolved):
    builds = [service["build"] for service in resolved.values() if "build" in service]
    assert {Path(build["context"], build["dockerfile"]).resolve() for build in builds} == {DOCKERFILE.resolve()}
    mounts = [mount for service in resolved.values() for mount in service.get("volumes", ()) if mount["type"] == "bind"]
    assert mounts
    assert all(Path(mount["source"]).is_dir() and mount["read_only"] for mount in mounts)


def test_the_daemons_are_scraped_and_reach_each_other_by_their_service_names():
    addresses = {name: f"{name}:{image('EXPOSE')}" for name in daemon_services()}
    (job,) = read_yaml(PROMETHEUS / "prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": list(addresses.values())}]
    assert len(addresses) == 2
    for name, service in daemon_services().items():
        assert service["environment"]["STREAMCTX_ADVERTISE_URL"] == f"http://{addresses[name]}"
        result = streamctx("settings", **image_settings() | service["environment"])
        assert result.returncode == 0, result.stderr


def test_a_daemon_lets_prometheus_call_it_by_its_service_name(daemon_process):
    name, service = next(iter(daemon_services().items()))
    daemon = daemon_process(advertise_url=service["environment"]["STREAMCTX_ADVERTISE_URL"]).start()
    assert request(daemon.url, "/metrics", headers={"Host": f"{name}:{image('EXPOSE')}"}).status == 200


def test_clients_are_given_an_address_that_kafka_advertises():
    kafka = services()["kafka"]
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"
    advertised = dict(each.split("://") for each in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(","))
    assert advertised["STACK"].startswith("kafka:")
    assert [port.rpartition(":")[0] for port in kafka["ports"]] == [advertised["HOST"]]
    assert f"--bootstrap-servers={advertised['STACK']}" in services()["crowd"]["command"]
    for service in daemon_services().values():
        assert service["environment"]["STREAMCTX_BOOTSTRAP_SERVERS"] == advertised["STACK"]


def test_grafana_is_pointed_at_the_dashboard_and_at_prometheus():
    grafana = services()["grafana"]
    mounted = {target: COMPOSE.parent / source for source, target, _ in (v.split(":") for v in grafana["volumes"])}
    (provider,) = read_yaml(GRAFANA / "provisioning" / "dashboards" / "streamctx.yaml")["providers"]
    home = PurePosixPath(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert str(home.parent) == provider["options"]["path"]
    assert json.loads((mounted[str(home.parent)] / home.name).read_text()) == dashboard()
    (source,) = read_yaml(GRAFANA / "provisioning" / "datasources" / "prometheus.yaml")["datasources"]
    assert source["url"] == f"http://prometheus:{services()['prometheus']['ports'][0].rpartition(':')[2]}"


def test_the_panels_have_their_own_ids_and_places():
    panels = dashboard()["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    boxes = [panel["gridPos"] for panel in panels]
    cells = [(box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24
