import pytest

from streamctx import Client
from tests.projects.support import InDaemon, InPython, await_instances


@pytest.fixture(params=["embedded", "two instances"])
def clients(request):
    """Two clients: of one embedded daemon, or of two instances on Kafka. `c` and `d` are in different partitions."""
    if request.param == "embedded":
        return [Client(request.getfixturevalue("serve")())] * 2
    settings = request.getfixturevalue("topics").settings | {"partitions": 2}
    serve = request.getfixturevalue("serve")  # after the topics, so that it ends before them
    urls = [serve(**settings), serve(**settings)]
    await_instances(urls)
    return list(map(Client, urls))


@pytest.fixture(params=["python", "daemon"])
def project(request):
    """An empty project: in an `Aggregator`, and in an embedded daemon."""
    return InPython() if request.param == "python" else InDaemon(request.getfixturevalue("serve")())
