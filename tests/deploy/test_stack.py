"""The Compose stack as plain processes: its Kafka settings, daemons, crowd and Prometheus, and Grafana's queries."""

import math
import re
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from streamctx import Client
from tests.deploy.files import (
    PROMETHEUS,
    daemon_services,
    dashboard,
    image_settings,
    promtool,
    read_yaml,
    rules,
    services,
)
from tests.deploy.servers import Prometheus, prometheus, started
from tests.support import MissingProgram, free_port, unavailable, wait_until
from tests.support.broker import Broker
from tests.support.command import COMMAND, environment, request
from tests.support.daemons import DaemonProcess
from tests.support.systems import CONTRAST, Systems

pytestmark = [pytest.mark.kafka, pytest.mark.programs]

CONFIG = read_yaml(PROMETHEUS / "prometheus.yml")
CLIENT = {"STREAMCTX_KAFKA_CLIENT": image_settings()["STREAMCTX_KAFKA_CLIENT"]}
JOB = CONFIG["scrape_configs"][0]["job_name"]
METRIC = re.compile(r"\b(?:job:|process_|streamctx[_:])[\w:]+")
REGRESSION = 'ALERTS{alertname="StreamctxRegression", context="answers", difference="v2"}'  # The fixture causes it.


class Stack(NamedTuple):
    daemons: dict[str, DaemonProcess]
    prometheus: Prometheus


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    directory, kafka = tmp_path_factory.mktemp("stack"), services()["kafka"]["environment"]
    moved = {port: f"127.0.0.1:{free_port()}" for port in re.findall(r":(\d+)", kafka["KAFKA_LISTENERS"])}

    def on_loopback(text):
        return re.sub(r"[\w.]*:(\d+)\b", lambda address: moved[address[1]], text)

    properties = {name.removeprefix("KAFKA_").lower().replace("_", "."): on_loopback(v) for name, v in kafka.items()}
    with ExitStack() as running:
        broker = Broker(directory / "kafka", settings=properties | {"log.dirs": directory / "kafka" / "data"})
        running.callback(broker.kill)
        try:
            broker.start()
        except MissingProgram as missing:
            unavailable(str(missing))

        daemons = {}
        for name, service in daemon_services().items():
            variables = CLIENT | service["environment"]
            settings = {key.removeprefix("STREAMCTX_").lower(): value for key, value in variables.items()}
            address, servers = f"127.0.0.1:{free_port()}", on_loopback(settings["bootstrap_servers"])
            settings |= {"listen": address, "advertise_url": f"http://{address}", "bootstrap_servers": servers}
            daemons[name] = DaemonProcess(directory / name, **settings)
            running.callback(daemons[name].launch().kill)
        targets = [daemon.settings["listen"] for daemon in daemons.values()]
        server = running.enter_context(prometheus(directory, CONFIG, targets))
        crowd = [*COMMAND, *map(on_loopback, services()["crowd"]["command"])]
        running.enter_context(started(crowd, directory / "crowd.log", env=environment(**CLIENT)))

        def working():
            ready = all(daemon.ready() for daemon in daemons.values())
            flowing = "streamctx_labels > 0 and increase(streamctx_label_latency_seconds_count[1m]) > 0"
            return ready and len(server.query(flowing)) == len(daemons)

        wait_until(working, f"every daemon to be seen at work (see {directory})", timeout=120)
        client, systems = Client(f"http://{targets[0]}"), Systems(rates=(0.7, 0.4), context="answers")
        client.declare("answers", differences={"v2": CONTRAST | {"label": "pass"}})
        client.send([*systems.messages, *systems.audit(every=2)])
        yield Stack(daemons, server)


def test_every_query_of_the_dashboard_returns_data(stack):
    targets = [target for panel in dashboard()["panels"] for target in panel.get("targets", ())]
    assert targets
    for target in targets:
        query = target["expr"].replace("$job", JOB).replace("$__rate_interval", "1m")
        legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))

        def drawn(query=query):
            found = stack.prometheus.query(query)
            return all(math.isfinite(float(series["value"][1])) for series in found) and found

        assert all(legend <= series["metric"].keys() for series in wait_until(drawn, f"data from {query}")), query


def test_the_dashboard_offers_the_job(stack):
    (variable,) = (each for each in dashboard()["templating"]["list"] if each["name"] == "job")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert stack.prometheus.get(f"label/{label}/values", **{"match[]": metric}) == [JOB]


def test_every_series_that_the_rules_read_or_record_exists(stack):
    texts = [f"{rule.get('record', '')} {rule['expr']}" for rule in rules("recording.yml") + rules("alerts.yml")]
    for name in sorted(set(METRIC.findall(" ".join(texts)))):
        wait_until(lambda name=name: stack.prometheus.query(name), f"the series {name}")


def test_a_healthy_stack_has_no_alert_pending(stack):
    def evaluated():
        health = {rule["health"] for group in stack.prometheus.get("rules")["groups"] for rule in group["rules"]}
        assert "err" not in health
        return health == {"ok"}

    def unexpected():
        return stack.prometheus.query(f"ALERTS unless {REGRESSION}")

    wait_until(evaluated, "every rule to be evaluated")
    wait_until(lambda: not unexpected(), f"the end of the alerts {unexpected()}")


def test_the_metrics_pass_promtool(stack):
    for daemon in stack.daemons.values():
        promtool("check", "metrics", input=request(daemon.url, "/metrics").text)


def test_each_daemon_answers_for_the_whole_crowd(stack):
    (flag,) = (flag for flag in services()["crowd"]["command"] if flag.startswith("--contexts="))
    for daemon in stack.daemons.values():

        def contexts(daemon=daemon):
            cards = request(daemon.url, "/v1/contexts").json.get("contexts", ())
            return len([card for card in cards if card["context"] != "answers"])  # which has the two systems

        wait_until(lambda: contexts() == int(flag.partition("=")[2]), "every context")


def test_a_regression_raises_its_alert(stack):
    assert len(wait_until(lambda: stack.prometheus.query(REGRESSION), "the alert", timeout=120)) == 1
