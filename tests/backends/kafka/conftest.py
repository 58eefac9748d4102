import pytest

from tests.support import MissingProgram, unavailable
from tests.support.broker import Broker


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    """A broker with TLS, every SASL mechanism, providers' policies, and topics that are created on demand."""
    settings = {"listener.name.ssl.ssl.client.auth": "required", "auto.create.topics.enable": "true"}
    broker = Broker(tmp_path_factory.mktemp("kafka"), sasl=True, tls=True, policy=True, settings=settings)
    try:
        broker.start()
    except MissingProgram as missing:
        unavailable(str(missing))
    yield broker
    broker.kill()
