import pytest

from streamctx import Client
from tests.people.support import TOKENS
from tests.projects.support import await_instances


@pytest.fixture(params=["embedded", "two instances"])
def urls(request):
    """Two addresses: of one embedded daemon, or of two instances on Kafka. `c` and `d` are in different partitions."""
    if request.param == "embedded":
        return [request.getfixturevalue("serve")(**TOKENS)] * 2
    settings = request.getfixturevalue("topics").settings | TOKENS | {"partitions": 2}
    serve = request.getfixturevalue("serve")  # after the topics, so that it ends before them
    urls = [serve(**settings), serve(**settings)]
    await_instances(urls, TOKENS["token"])
    return urls


@pytest.fixture
def lead(urls):
    return Client(urls[0], token=TOKENS["token"])
