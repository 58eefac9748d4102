import uuid
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.media import serving_media
from tests.console.site import TOKENS, Site
from tests.projects.support import await_instances
from tests.support import require_program
from tests.support.command import daemon_in
from tests.support.topics import Topics

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=45_000)


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser", "google-chrome", install="Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as launched:
        yield launched


@pytest.fixture
def media_host():
    with serving_media() as host:
        yield host


@pytest.fixture
def page(browser):
    yield from _tab(browser)


@pytest.fixture
def other_page(browser):
    yield from _tab(browser)


def _tab(browser):
    """A tab. Its test fails if a script does, or if markup in a name becomes an element."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        opened, failures = context.new_page(), []
        opened.on("pageerror", lambda error: failures.append(error.message))
        opened.on("console", lambda line: "Content Security Policy" in line.text and failures.append(line.text))
        opened.on("request", lambda sent: sent.url.endswith("/x") and failures.append("an image was fetched"))
        yield opened
        assert failures == []


@pytest.fixture(scope="module", params=["embedded", "two instances"])
def site(request, tmp_path_factory):
    """Daemons with all three tokens, which the tests of a module share."""
    with ExitStack() as stack:
        settings, count = dict(TOKENS), 1
        if request.param == "two instances":
            topics = Topics(request.getfixturevalue("bootstrap"), f"test-{uuid.uuid4().hex[:12]}")
            stack.callback(topics.clean_up)
            settings, count = settings | topics.settings | {"partitions": 2, "session_timeout": 10}, 2
        urls = [stack.enter_context(daemon_in(tmp_path_factory.mktemp("site"), **settings)).url for _ in range(count)]
        await_instances(urls, TOKENS["token"])
        yield Site(*urls)
