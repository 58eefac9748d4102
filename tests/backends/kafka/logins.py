"""Settings for the listeners of the `broker` fixture."""

from tests.support.topics import CLIENT


def secured(broker, protocol, **overrides):
    settings = {"bootstrap_servers": broker.address(protocol), "security_protocol": protocol, "kafka_client": CLIENT}
    if protocol.startswith("SASL"):
        settings |= {"sasl_username": broker.username, "sasl_password": broker.password}
    if protocol.endswith("SSL"):
        settings |= {"ssl_cafile": str(broker.certificate)}
    if protocol == "SSL":
        settings |= {"ssl_certfile": str(broker.certificate), "ssl_keyfile": str(broker.private_key)}
    return settings | overrides
