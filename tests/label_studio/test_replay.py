"""What a real Label Studio sent and exported, replayed against a real daemon."""

import json

import pytest

from streamctx import Client
from tests.label_studio.cases import CASES
from tests.label_studio.recording import RECORDED, Recording, check
from tests.support.command import daemon_in, request, streamctx

ROUTE = "/v1/webhooks/label-studio"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("replay")) as daemon:
        yield daemon.url


def replay(recording, url, query=""):
    for webhook in recording.webhooks:
        assert request(url, ROUTE + query, webhook).status == 200


@pytest.mark.parametrize("name", CASES)
def test_the_webhooks_and_each_export_give_what_the_case_expects(name, url, tmp_path):
    recording = Recording.load(name)
    replay(recording, url)
    check(CASES[name], recording, url, tmp_path)


def test_two_installations_do_not_collide_and_an_export_joins_its_own(url, tmp_path):
    recording, daemon = Recording.load("delete"), Client(url)
    before_deleting = [webhook for webhook in recording.webhooks if "DELETED" not in webhook["action"]]
    replay(Recording(recording.project, before_deleting, {}), url, "?installation=paris")
    replay(recording, url, "?installation=oslo")
    assert streamctx("send", recording.export("JSON", tmp_path), "--url", url, "--installation", "oslo").returncode == 0

    def labels(installation):
        return sum(p.n_labels for p in daemon.posteriors(context=f"{installation}/project{recording.project}/mood"))

    assert (labels("paris"), labels("oslo")) == (6, 2)
    assert {card.annotator.partition("/")[0] for card in daemon.annotators()} >= {"paris", "oslo"}


def test_the_recordings_hold_no_secret():
    projects = [
        json.loads(line)["project"] for path in RECORDED.iterdir() for line in path.read_text().splitlines()[1:]
    ]
    secrets = {value for project in projects for key, value in project.items() if "token" in key or "password" in key}
    assert secrets == {"removed"}
