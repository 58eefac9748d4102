import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamctx.service.metrics import CONTEXT_SERIES
from tests.service.crowds import crowd, label
from tests.support import free_port, require_program, wait_until
from tests.support.systems import CONTRAST, Systems

REFERENCE = Path(__file__).parents[2] / "docs" / "metrics.md"


@pytest.fixture
def daemon(running):
    daemon = running().await_ready()
    odd = 'say "yes"\\\nor no'
    daemon.post([*crowd(3000, contexts=30), *(label(item, context=odd) for item in range(200)), {"item": "bad"}])
    return daemon.await_settled(3200)


def test_the_counts_follow_the_flow(daemon):
    wait_until(lambda: daemon.metrics()["posteriors_published_total"] >= 800)
    metrics = daemon.metrics()
    assert (metrics["labels_accepted_total"], metrics["labels_rejected_total"]) == (3200, 1)
    assert sum(value for name, value in metrics.items() if name.startswith("items:")) == 800
    assert (metrics["contexts"], metrics["partitions"], metrics["partitions_owned"]) == (31, 1, 1)
    assert metrics["sweep_seconds_count"] > 0 < metrics["state_bytes"]
    assert 0 <= metrics["annotator_trust:10"] < metrics["annotator_trust:90"] <= 1
    wait_until(lambda: daemon.metrics()["label_latency_seconds_count"] == 1)

    opposite = {"yes": "no", "no": "yes"}[daemon.posteriors()["c0", "i0"].label]
    daemon.post([label("i0", f"newcomer {number}", opposite, "c0") for number in range(50)])
    wait_until(lambda: daemon.metrics()["label_flips_total"] > metrics["label_flips_total"])


def test_only_the_largest_contexts_have_series(daemon):
    series = [name for name in daemon.metrics() if name.startswith("context_labels:")]
    assert len(series) == CONTEXT_SERIES
    assert 'context_labels:say "yes"\\\nor no' in series


@pytest.mark.programs
def test_promtool_finds_no_fault(daemon):
    promtool = require_program("promtool", install="Prometheus (Debian: prometheus)")
    exposition = generate_latest(daemon.registry)
    result = subprocess.run([promtool, "check", "metrics"], input=exposition, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()


def test_a_daemon_that_is_not_ready_owns_nothing(running):
    metrics = running(bootstrap_servers=f"127.0.0.1:{free_port()}").metrics()
    assert (metrics["ready"], metrics["partitions_owned"], "labels" in metrics) == (0, 0, False)


def test_the_reference_lists_every_metric_with_its_type_and_labels(daemon):
    declared = {"op": "context", "context": "s", "settings": {"differences": {"v2": CONTRAST | {"label": "pass"}}}}
    daemon.post([declared, *Systems(5, context="s").messages])
    wait_until(lambda: b"streamctx_difference{" in generate_latest(daemon.registry))
    exposed = {
        (
            family.name + "_total" * (family.type == "counter"),
            family.type,
            ",".join(name for name in sorted(family.samples[0].labels) if name != "le"),
        )
        for family in text_string_to_metric_families(generate_latest(daemon.registry).decode())
        if family.name.startswith("streamctx_") and not family.name.endswith("_created")
    }
    rows = re.findall(r"^\| `(streamctx_\w+)(?:\{(.*?)\})?` \| (\w+) \|", REFERENCE.read_text(), re.MULTILINE)
    assert {(name, kind, labels) for name, labels, kind in rows} == exposed
