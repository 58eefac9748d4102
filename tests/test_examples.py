import re
import runpy
import subprocess
import sys
from pathlib import Path

from streamctx.api.client import Client
from tests.support.command import daemon_in, environment

EXAMPLES = Path(__file__).parents[1] / "examples"


def command(name, *arguments):
    return [sys.executable, str(EXAMPLES / name), *arguments]


def output(name, *arguments):
    return subprocess.run(
        command(name, *arguments), env=environment(), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_the_embedded_example_sides_with_the_reliable_annotator():
    lines = output("embedded.py").splitlines()
    assert lines[0].startswith("Ann against Cleo: dog")
    assert lines[1].startswith("Ann corrects herself: cat")
    assert lines[-1].startswith("cleo: trust")


def test_the_ranking_example_finds_the_strengths_and_trusts_the_broken_judge_least():
    printed = output("ranking.py")
    models = [list(map(float, found)) for found in re.findall(r"(\S+) ± (\S+) .* is (\S+)", printed)]
    assert len(models) == 10
    assert all(abs(score - strength) < 3 * stddev < 1 for score, stddev, strength in models)
    assert printed.splitlines()[-1].startswith("judge-broken")


def test_the_simulated_judges_are_nearly_as_accurate_as_their_majority_for_less(tmp_path):
    with daemon_in(tmp_path, classes="fail,pass") as daemon:
        printed = output("judges.py", daemon.url)
    (accuracy, cost), (majority, full_cost) = re.findall(r"([\d.]+)% right, at a cost of (\d+)", printed)
    assert float(accuracy) > float(majority) - 3
    assert int(cost) < 0.8 * int(full_cost)


def test_the_subscriber_follows_what_the_producer_sends(bootstrap, prefix, topics, tmp_path):
    with daemon_in(tmp_path, bootstrap_servers=bootstrap, prefix=prefix, partitions=1) as daemon:
        assert output("producer.py", bootstrap, prefix) == "sent 8 labels\n"
        with subprocess.Popen(command("subscriber.py", bootstrap, prefix), stdout=subprocess.PIPE, text=True) as reader:
            try:
                assert any("(3 items)" in line for line in reader.stdout)
                Client(daemon.url).send({"op": "retract", "context": "sentiment", "item": "review-3"})
                assert "'sentiment' 'review-3' is now None (2 items)\n" in reader.stdout
            finally:
                reader.kill()


def test_the_subscriber_ignores_a_stale_record_even_after_a_deletion():
    latest, key = runpy.run_path(str(EXAMPLES / "subscriber.py"))["Latest"](), ("c", "i")
    records = [(2, b'{"label": "new"}'), (1, b'{"label": "stale"}'), (3, None), (2, b'{"label": "new"}')]
    assert [latest.update(key, *record) for record in records] == [True, False, True, False]
    assert latest.posteriors == {}
