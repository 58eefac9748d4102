import pytest
from playwright.sync_api import expect, sync_playwright

from streamctx.api.client import Client
from streamctx.simulation import Crowd, Design
from tests.support import require_program
from tests.support.command import daemon_in, request

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>&amp;"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=45_000)


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser", "google-chrome", install="Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as launched:
        yield launched


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        opened, failures = context.new_page(), []
        opened.on("pageerror", lambda error: failures.append(error.message))
        opened.on("console", lambda line: "Content Security Policy" in line.text and failures.append(line.text))
        yield opened
        assert failures == []


def test_the_page_follows_the_daemon_and_loads_nothing_from_elsewhere(serve, page):
    url, fetched = serve(), []
    page.on("request", lambda sent: fetched.append(sent.url))
    page.goto(url)
    expect(page.locator("#contexts")).to_contain_text("No labels yet")
    crowd = Crowd(Design(labels=1500, contexts=3, annotators=20))
    Client(url).send(crowd.messages(crowd.assignments))
    expect(page.locator("#totals dd").first).to_have_text("1,500")
    expect(page.locator("#state")).to_have_text("converged")
    expect(page.locator("#contexts bdi:text-matches('^c')")).to_have_text(["c0", "c1", "c2"])
    page.get_by_role("button", name="show 9 more").click()
    trust = [float(text) for text in page.locator("#annotators td:nth-child(2)").all_inner_texts()]
    assert len(trust) == 20
    assert trust == sorted(trust, reverse=True)
    expect(page.locator("#uncertain tr").first.locator(".votes .pill")).to_have_count(5)
    expect(page.locator("#throughput polyline")).to_have_count(2)
    expect(page.locator("#convergence polyline")).to_have_count(1)
    assert "NaN" not in page.content()

    page.get_by_role("button", name="c1").click()
    expect(page.locator("#uncertain td:first-child .muted:not(:has-text('c1'))")).to_have_count(0)
    expect(page.locator("#uncertain td:first-child .muted").first).to_have_text("c1")
    assert all(address.startswith(url) for address in fetched)


def test_markup_in_ids_and_classes_is_shown_as_text(serve, page):
    url = serve()
    sent = [{"context": MARKUP, "item": MARKUP, "annotator": name, "label": name} for name in (MARKUP, "plain")]
    Client(url).send(sent)
    assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
    page.locator("#contexts button").click()
    for place in ("#contexts button", "#annotators", "#annotators-note", "#uncertain td:first-child", ".votes"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    assert page.title() == "streamctx"


def test_real_valued_items_show_their_spread(serve, page):
    url = serve(type="vector")
    Client(url).send([{"item": "box", "annotator": name, "label": [x, 2.5]} for name, x in (("a", 1), ("b", 3))])
    page.goto(url)
    expect(page.locator("#uncertain")).to_contain_text("b: [3, 2.5]")
    expect(page.locator("#uncertain")).to_contain_text("±")


def test_the_page_asks_for_the_token_and_says_when_the_daemon_is_gone(tmp_path, page):
    with daemon_in(tmp_path, token="s3cret") as daemon:
        page.goto(daemon.url)
        for token, place, text in (("wrong", "#notice", "token is wrong"), ("s3cret", "#contexts", "No labels yet")):
            page.locator("#token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator(place)).to_contain_text(text)
        assert "s3cret" not in page.url
    expect(page.locator("#state")).to_have_text("disconnected")


def test_a_page_of_another_origin_can_neither_post_nor_read(serve, page):
    target, elsewhere = serve(), serve()
    page.route(f"{elsewhere}/foreign", lambda route: route.fulfill(content_type="text/html", body="<p>"))
    page.goto(f"{elsewhere}/foreign")
    script = """async (url) => {
        const body = JSON.stringify({item: "i", annotator: "a", label: "yes"});
        await fetch(`${url}/v1/labels`, {method: "POST", mode: "no-cors", body}).catch(() => {});
        return fetch(`${url}/v1/posteriors`).then(() => "read", () => "blocked");
    }"""
    assert page.evaluate(script, target) == "blocked"
    assert request(target, "/v1/posteriors").json["posteriors"] == []
    assert page.evaluate(script, elsewhere) == "read"
    assert len(request(elsewhere, "/v1/posteriors").json["posteriors"]) == 1
