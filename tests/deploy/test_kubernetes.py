"""The manifests, and a daemon started as they would start it."""

import json
import re

import kubernetes_validate
import pytest
import yaml

from streamctx.config.loading import variable_of
from streamctx.config.service import SECRETS
from tests.deploy.files import PROMETHEUS, ROOT, daemon_services, image, image_settings, read_yaml, rules
from tests.deploy.servers import await_ok, prometheus, started
from tests.support import free_port, wait_until
from tests.support.command import COMMAND, environment, request, streamctx

FILES = sorted((ROOT / "deploy" / "kubernetes").iterdir())
OBJECTS = [each for path in FILES for each in yaml.safe_load_all(path.read_text())]
(TEMPLATE,) = (each["spec"]["template"] for each in OBJECTS if each["kind"] == "Deployment")
(CONTAINER,) = TEMPLATE["spec"]["containers"]
SCRAPING = read_yaml(PROMETHEUS / "kubernetes.yml")


def pod_environment(secret):
    """Resolve the variables, in order as the kubelet does, for a pod whose address is loopback."""
    env = {}
    for variable in CONTAINER["env"]:
        source = variable.get("valueFrom", {})
        if "fieldRef" in source:
            env[variable["name"]] = {"status.podIP": "127.0.0.1"}[source["fieldRef"]["fieldPath"]]
        elif reference := source.get("secretKeyRef"):
            if reference["key"] in secret or not reference.get("optional"):
                env[variable["name"]] = secret[reference["key"]]
        else:
            env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], variable["value"])
    return image_settings() | env


@pytest.mark.parametrize("version", ["1.31", kubernetes_validate.utils.latest_version()])
def test_the_manifests_fit_the_schemas(version):
    for each in OBJECTS:
        kubernetes_validate.validate(each, version, strict=True)


def test_every_selector_finds_the_pods():
    for each in OBJECTS:
        selector = each["spec"]["selector"]
        assert selector.get("matchLabels", selector) == TEMPLATE["metadata"]["labels"]


def test_the_pod_runs_as_the_images_user_with_secrets_from_a_secret():
    context = TEMPLATE["spec"]["securityContext"]
    assert context["runAsNonRoot"]
    assert f"{context['runAsUser']}:{context['runAsGroup']}" == image("USER")
    secrets = [variable for variable in CONTAINER["env"] if variable["name"] in map(variable_of, SECRETS)]
    assert secrets
    assert all("secretKeyRef" in variable["valueFrom"] for variable in secrets)


def test_the_data_directory_is_on_a_disk_that_the_daemon_can_write():
    data_dir = image_settings()["STREAMCTX_DATA_DIR"]
    (mount,) = (each for each in CONTAINER["volumeMounts"] if each["mountPath"] == data_dir)
    assert {"name": mount["name"], "emptyDir": {}} in TEMPLATE["spec"]["volumes"]
    assert all(data_dir in service["volumes"] for service in daemon_services().values())


def test_the_memory_alert_knows_the_limit():
    (rule,) = (rule for rule in rules("recording.yml") if rule["record"] == "streamctx:memory_limit:bytes")
    gibibytes = re.fullmatch(r"vector\((\d+) \* 1024 \^ 3\)", rule["expr"])[1]
    assert CONTAINER["resources"]["limits"]["memory"] == f"{gibibytes}Gi"
    assert {service["mem_limit"] for service in daemon_services().values()} == {f"{gibibytes}g"}


def test_peers_and_prometheus_are_sent_to_each_pods_own_port():
    (port,) = CONTAINER["ports"]
    env = pod_environment({"token": "secret"})
    assert env["STREAMCTX_LISTEN"] == f"0.0.0.0:{port['containerPort']}"
    assert env["STREAMCTX_ADVERTISE_URL"] == f"http://127.0.0.1:{port['containerPort']}"
    (headless,) = (each for each in OBJECTS if each["spec"].get("clusterIP") == "None")
    assert headless["spec"]["publishNotReadyAddresses"]
    (discovery,) = SCRAPING["scrape_configs"][0]["dns_sd_configs"]
    assert (discovery["names"], discovery["port"]) == ([headless["metadata"]["name"]], port["containerPort"])


def test_a_pod_that_has_paused_still_has_time_to_stop():
    pause = CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert 0 < pause < TEMPLATE["spec"]["terminationGracePeriodSeconds"] - 10


def test_webhooks_have_a_service_that_keeps_unready_pods_and_reads_one_that_does_not():
    services = {each["metadata"]["name"]: each["spec"] for each in OBJECTS if each["kind"] == "Service"}
    assert services["streamctx-webhooks"] == services["streamctx"] | {"publishNotReadyAddresses": True}
    assert "publishNotReadyAddresses" not in services["streamctx"]


def test_the_settings_are_accepted_with_sasl_credentials():
    env = pod_environment({"token": "secret", "sasl-username": "me", "sasl-password": "hidden"})
    result = streamctx("settings", **env | {"STREAMCTX_SECURITY_PROTOCOL": "SASL_SSL"})
    assert 'sasl_username = "me"' in result.stdout, result.stderr


@pytest.mark.programs
def test_a_pod_without_a_broker_is_alive_but_unready_and_prometheus_says_so(tmp_path):
    address, log, token = f"127.0.0.1:{free_port()}", tmp_path / "daemon.log", tmp_path / "token"
    token.write_text("secret\n")
    moved = {
        "STREAMCTX_LISTEN": address,
        "STREAMCTX_ADVERTISE_URL": f"http://{address}",
        "STREAMCTX_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}",
    }
    env = environment(**pod_environment({"token": "secret"}) | moved)
    (job,) = SCRAPING["scrape_configs"]
    job = job | {"authorization": job["authorization"] | {"credentials_file": str(token)}}
    with (
        started([*COMMAND, *CONTAINER["args"]], log, env=env, cwd=tmp_path) as daemon,
        prometheus(tmp_path, SCRAPING | {"scrape_configs": [job]}, [address]) as server,
    ):
        for probe in ("startupProbe", "livenessProbe"):
            await_ok(f"http://{address}", CONTAINER[probe]["httpGet"]["path"], daemon, log)
        assert request(f"http://{address}", CONTAINER["readinessProbe"]["httpGet"]["path"]).status == 503
        wait_until(lambda: server.query('ALERTS{alertname="StreamctxNotReady"}'), "the alert to be pending", timeout=60)
    assert json.loads(log.read_text().splitlines()[0])
