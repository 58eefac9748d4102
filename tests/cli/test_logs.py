import json
import logging
import sys

from streamctx.cli.logs import Formatter
from streamctx.config.service import Settings

SASL = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "u", "sasl_password": "pä\\ss"}


def record(message, *arguments, exc_info=None):
    return logging.LogRecord("streamctx.part", logging.WARNING, __file__, 1, message, arguments, exc_info)


def test_secrets_are_hidden_in_messages_and_tracebacks():
    settings = Settings(token="hunter2", log_format="json", **SASL)
    try:
        raise ValueError(settings.token)
    except ValueError:
        password = settings.sasl_password
        line = Formatter(settings).format(
            record("%s %r %r", password, password, password.encode(), exc_info=sys.exc_info())
        )
    entry = json.loads(line)
    assert (entry["level"], entry["logger"], entry["message"]) == ("warning", "streamctx.part", "*** '***' b'***'")
    assert entry["exception"].endswith("ValueError: ***")


def test_a_name_can_neither_forge_a_line_nor_steer_the_terminal():
    line = Formatter(Settings()).format(record("context %s", "a\x1b[2J\r\n2026-01-01 error forged"))
    assert line.endswith("warning context a\\x1b[2J\\r\n    2026-01-01 error forged")
