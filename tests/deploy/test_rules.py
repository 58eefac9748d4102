"""The Prometheus configuration, the alerts and their runbook."""

import re
from pathlib import Path

import pytest

from tests.deploy.files import PROMETHEUS, ROOT, promtool, read_yaml, rules

CASES = Path(__file__).with_name("alert_cases.yml")
ALERTS = {rule["alert"]: rule for rule in rules("alerts.yml")}


@pytest.mark.programs
@pytest.mark.parametrize("name", ["prometheus.yml", "kubernetes.yml"])
def test_a_scrape_configuration_is_valid_and_loads_the_rules(name):
    promtool("check", "config", "--syntax-only", PROMETHEUS / name)
    assert read_yaml(PROMETHEUS / name)["rule_files"] == ["recording.yml", "alerts.yml"]


@pytest.mark.programs
def test_the_rules_are_valid():
    promtool("check", "rules", "--lint-fatal", PROMETHEUS / "recording.yml", PROMETHEUS / "alerts.yml")


@pytest.mark.programs
def test_alerts_fire_when_they_should_and_not_otherwise():
    promtool("test", "rules", CASES)


def test_every_alert_has_a_firing_case_and_a_quiet_one():
    cases = [case for test in read_yaml(CASES)["tests"] for case in test["alert_rule_test"]]
    covered = {(case["alertname"], bool(case["exp_alerts"])) for case in cases}
    assert covered == {(name, firing) for name in ALERTS for firing in (True, False)}


def test_the_runbook_has_every_alert_and_no_other():
    text = (ROOT / "docs" / "runbook.md").read_text()
    entries = re.findall(r"^### (\w+)\n\n(\w+)(?:, after (\d+) minutes)?\. \S", text, re.MULTILINE)
    written = {name: (severity.lower(), minutes and f"{minutes}m") for name, severity, minutes in entries}
    assert written == {name: (rule["labels"]["severity"], rule.get("for", "")) for name, rule in ALERTS.items()}
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
