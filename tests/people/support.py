"""What the tests of a team have in common."""

from urllib.parse import urlencode

import pytest

from streamctx import DaemonError
from tests.support.command import request

TOKENS = {"token": "lead", "read_token": "reader", "label_token": "page"}


def call(url, token, method, path, query=None, body=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return request(url, f"{path}?{urlencode(query or {})}", body, headers, method)


def status_of(function, *arguments, **keywords):
    """Return the status with which the daemon refuses a call."""
    with pytest.raises(DaemonError) as refusal:
        function(*arguments, **keywords)
    return refusal.value.status


def items(count, context="c", prefix="i"):
    return [{"op": "item", "context": context, "item": f"{prefix}{number}"} for number in range(count)]
