"""A daemon as the console's tests reach it, and names that would show if they were taken for markup."""

import itertools
from urllib.parse import urlencode

from streamctx import Client
from streamctx.core.events import partition_of

TOKENS = {"token": "lead", "read_token": "reader", "label_token": "page"}
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>&amp;#?=+%/"

_numbers = itertools.count()


def marked(name):
    return f"{name}{MARKUP}"


def new_context(partition=None):
    """Return a name that no test has used. Unless it is given, their partition alternates."""
    number = next(_numbers)
    wanted = number % 2 if partition is None else partition
    return next(name for turn in itertools.count() if partition_of(name := marked(f"c{number}.{turn}"), 2) == wanted)


def address(url, view="", **parameters):
    return f"{url}/#/{view}{'?' * bool(parameters)}{urlencode(parameters)}"


class Site:
    def __init__(self, url, *others):
        self.url, self.urls, self.client = url, [url, *others], Client(url, token=TOKENS["token"])

    def send(self, messages):
        """Send messages, and return once every instance has them."""
        assert not self.client.send([*messages, {"op": "context", "context": "default"}]).rejected

    def open(self, page, view="", token=TOKENS["token"], **parameters):
        """Follow a pasted link, and sign in if the tab has yet to."""
        is_new = page.url == "about:blank"
        page.goto(address(self.url, view, **parameters))
        if is_new:
            page.locator("#token").fill(token)
            page.keyboard.press("Enter")

    def gold(self, context):
        return {each.item: each.label for each in self.client.labels(context=context, op="gold")}
