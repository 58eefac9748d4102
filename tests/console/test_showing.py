"""How things are shown, and what a refresh, a narrow screen, another site or a hung daemon can do."""

import re

import pytest
from playwright.sync_api import expect

from streamctx import Client
from tests.console.site import address
from tests.projects.support import votes
from tests.projects.test_watching import history
from tests.support.command import daemon_in, request
from tests.support.engines import compare, gold, label
from tests.support.panels import judges_with_copies

LONG = "https://images.example.org/datasets/2026/campaign-autumn/" + "deep/" * 30


def test_an_empty_daemon_says_how_to_reach_it(serve, page):
    url = serve()
    assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
    expect(page.locator("#contexts code")).to_have_text(f"streamctx send labels.csv --url {url}")
    assert "NaN" not in page.locator("main").inner_text()


def test_numbers_have_the_precision_that_their_spread_calls_for(serve, page):
    page.goto(serve())
    cases = {
        (254322.04, 3.31): "254322.0 ± 3.3",
        (0.00123456, 0.0000234): "0.001235 ± 0.000023",
        (1234567, 56789): "1235000 ± 57000",
        (-0.001, 0.5): "0.00 ± 0.50",
        (1234.5678, 0): "1234.5678",
        (1.2345e50, 2e47): "1.2345e+50 ± 2.0e+47",
    }
    shown = "([name, cases]) => import('./page/format.js').then((all) => cases.map((each) => all[name](...each)))"
    assert page.evaluate(shown, ["withSpread", list(map(list, cases))]) == list(cases.values())
    shares = {299 / 300: "99.7%", 1 / 300: "0.3%", 1: "100%", 0: "0%", 0.456: "46%", 0.9999999: ">99.99%"}
    assert page.evaluate(shown, ["percent", [[share] for share in shares]]) == list(shares.values())


def test_close_values_and_a_nearly_full_share_are_told_apart(serve, page):
    client = Client(url := serve())
    client.declare("price", type="scalar")
    client.send(label("house", who, value, "price") for who, value in (("a", 254319), ("b", 254322), ("c", 254325.5)))
    client.send([*(gold(item, "yes") for item in range(299)), label("last", "a", "yes")])
    page.goto(address(url, "item", context="price", item="house"))
    expect(page.locator("#answer")).to_have_text(re.compile(r"25432\d\.\d+ ± \d\.\d+"))
    assert sorted(page.locator("#votes .said").all_inner_texts()) == ["254319", "254322", "254325.5"]
    page.goto(address(url, "contexts", search="c"))
    expect(page.locator("td[data-title=Settled]").first).to_have_text("99.7%")


@pytest.mark.parametrize(
    ("url", "is_link"),
    [
        ("HTTP://example.org/a", True),
        ("javascript:alert(1)", False),
        ("data:text/html,x", False),
        ("//example.org", False),
    ],
)
def test_an_items_link_is_followed_only_if_it_is_http_or_https(serve, page, url, is_link):
    Client(daemon := serve()).send({"op": "item", "context": "c", "item": "i", "url": url})
    page.goto(address(daemon, "item", context="c", item="i"))
    expect(page.locator("#content p")).to_have_text(url)
    expect(page.locator("#content a[rel='noopener noreferrer']")).to_have_count(int(is_link))
    expect(page.locator("#content a")).to_have_count(int(is_link))


FAULTS = """() => {
    const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const luminance = (colour) => channels(colour).slice(0, 3).map((value) => value / 255)
        .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
        .reduce((sum, value, at) => sum + value * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
    };
    const faults = [];
    for (const element of document.body.querySelectorAll("*")) {
        if (!element.checkVisibility() || element.matches("option, .unseen")) continue;
        const [style, box] = [getComputedStyle(element), element.getBoundingClientRect()];
        if (box.right > innerWidth + 1 || box.left < -1) faults.push(`off screen: ${element.outerHTML.slice(0, 80)}`);
        if (![...element.childNodes].some((node) => node.data?.trim())) continue;
        const [ink, paper] = [element.matches("text") ? style.fill : style.color, behind(element)].map(luminance);
        if (Math.max(ink / paper, paper / ink) < 4.5 || style.opacity < 1) faults.push(`faint: ${element.textContent}`);
    }
    return faults;
}"""


def test_every_view_fits_the_screen_with_long_names_and_all_its_text_has_contrast(serve, page):
    client, context, who = Client(url := serve(max_annotators=4)), LONG + "context", LONG + "ann"
    names = {"ann": who, "yes": "y" * 300}
    client.send(
        m
        | {
            "item": LONG + m["item"],
            "annotator": names.get(m["annotator"], m["annotator"]),
            "label": names.get(m["label"], "no"),
        }
        for m in history(0.9, 0.5, context=context)
    )
    client.declare("ranks", type="pairwise")
    client.send(
        [compare(LONG + "a", LONG + "b", who, "tie", "ranks"), gold(LONG + "i0", "no", context), {"item": "bad"}]
    )
    views = {
        address(url): "#rejections",
        **{address(url, view): f"#{view}" for view in ("contexts", "annotators", "items")},
        address(url, "review"): "#votes",
        address(url, "search", q="deep"): "#items",
        address(url, "context", context=context): "#rates",
        address(url, "context", context="ranks"): "td.range",
        address(url, "annotator", annotator=who): "#flags",
        address(url, "item", context=context, item=LONG + "i0"): "#votes",
    }
    for view, place in views.items():
        page.goto(view)
        expect(page.locator(place).first).to_be_visible()
        for width, scheme in ((1280, "light"), (900, "light"), (390, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            assert [fault for fault in page.evaluate(FAULTS) if not re.search("<(text|line|poly)", fault)] == [], view
    page.goto(address(url, "items", context=context))
    expect(page.locator("td.subject a")).to_have_count(50)
    assert len(set(page.locator("td.subject a").all_inner_texts())) == 50


def test_a_refresh_keeps_a_selection_the_focus_a_press_and_what_is_typed_and_still_updates(serve, page):
    client = Client(url := serve())
    client.send([label("first", "ann", "yes"), label("other", "bob", "yes", "d")])
    page.goto(address(url, "context", context="c"))
    page.get_by_label("Escalate at").fill("7")
    close = page.get_by_role("button", name="Close this context")
    close.focus()
    page.keyboard.down("Space")
    page.locator("#items td.subject bdi").evaluate("(name) => getSelection().selectAllChildren(name)")
    client.send(label("second", "cleo", "no"))
    expect(page.locator("#items td.subject")).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == "first"
    expect(page.get_by_label("Escalate at")).to_have_value("7")
    page.keyboard.up("Space")
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()

    page.goto(address(url, "items", context="c"))
    page.locator("td.subject bdi").first.evaluate("(name) => getSelection().selectAllChildren(name)")
    page.goto(address(url, "items", context="d"))
    expect(page.locator("td.subject")).to_have_text(["other"])


def test_the_box_for_the_token_takes_no_key_once_it_is_sent(serve, page):
    page.goto(serve(token="lead"))
    page.locator("#token").fill("lead")
    assert page.locator("#token").evaluate("(box) => (box.form.requestSubmit(), document.activeElement !== box)")
    expect(page.locator("#state")).to_have_text("converged")


def test_scrolling_a_list_by_touch_changes_nothing(serve, browser):
    Client(url := serve()).send(label("i", "ann", "yes", f"c{number}") for number in range(40))
    with browser.new_context(viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(view := address(url, "contexts"))
        box, fingers = page.locator("td.subject a").nth(2).bounding_box(), phone.new_cdp_session(page)
        for kind, up in (("touchStart", 0), ("touchMove", 60), ("touchMove", 200), ("touchEnd", None)):
            points = [] if up is None else [{"x": box["x"] + 3, "y": box["y"] + 5 - up}]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_function("() => scrollY > 50")
        assert page.url == view


def test_a_daemon_that_hangs_or_is_gone_is_not_shown_as_converged(tmp_path, page):
    with daemon_in(tmp_path) as daemon:
        page.goto(daemon.url)
        expect(page.locator("#state")).to_have_text("converged")
        with daemon.paused():
            expect(page.locator("#state")).to_have_text("not answering")
            expect(page.locator("#notice")).to_contain_text("out of date")
            expect(page.locator("#updated")).to_contain_text("updated")
        expect(page.locator("#state")).to_have_text("converged")
    expect(page.locator("#state")).to_have_text("disconnected")


def test_a_link_to_a_page_that_has_expired_offers_the_first(serve, page):
    Client(url := serve()).send(label("i", "ann", "yes"))
    page.goto(address(url, "items", order="arrival", cursor=f"{0:016}.0.0"))
    page.get_by_role("link", name="Start this view afresh").click()
    expect(page.locator("td.subject a")).to_have_text(["i"])


def test_a_page_of_another_origin_can_neither_read_nor_act_nor_frame_the_console(serve, page):
    target, elsewhere = serve(), serve()
    page.route(f"{elsewhere}/foreign", lambda route: route.fulfill(content_type="text/html", body="<p>"))
    page.goto(f"{elsewhere}/foreign")
    script = """async (url) => {
        const body = JSON.stringify({op: "gold", item: "i", label: "yes"});
        await fetch(`${url}/v1/labels`, {method: "POST", mode: "no-cors", body}).catch(() => {});
        await fetch(`${url}/v1/contexts?context=c`, {method: "PUT", body: "{}"}).catch(() => {});
        return fetch(`${url}/v1/posteriors`).then(() => "read", () => "blocked");
    }"""
    assert page.evaluate(script, target) == "blocked"
    assert Client(target).contexts() == []
    assert page.evaluate(script, elsewhere) == "read"
    assert [card.context for card in Client(elsewhere).contexts()] == ["c", "default"]
    assert "frame-ancestors 'none'" in request(target, "/").headers["content-security-policy"]
    for method, path in (("PUT", "/v1/contexts?context=c"), ("DELETE", "/v1/annotators?annotator=a")):
        assert request(target, path, {}, {"Origin": elsewhere}, method).status == 403


def test_samples_are_told_apart_and_their_consistency_is_shown(serve, page):
    url = serve()
    Client(url).send([label("i", "judge", answer, sample=f"call-{n}") for n, answer in enumerate(("no", "no", "yes"))])
    page.goto(address(url, "item", context="c", item="i"))
    expect(page.locator("#votes tbody tr")).to_contain_text(["call-0", "call-1", "call-2"])
    page.goto(address(url, "annotator", annotator="judge"))
    expect(page.locator("main")).to_contain_text(re.compile(r"Consistency\s*33"))


def test_a_questions_progress_is_that_of_its_options(serve, page):
    client = Client(url := serve())
    client.declare("q", options=["a", "b"])
    client.send([gold("i", ["a"], "q"), label("j", "ann", ["a"], "q")])
    page.goto(address(url, "context", context="q"))
    expect(page.locator("#progress")).to_contain_text(re.compile(r"50(\.0)?% of 4 results"))


def test_rates_have_a_range_only_while_audits_cover_the_items(serve, page):
    client, rates = Client(url := serve()), page.locator("#rates")
    client.send(votes("c", {"ann": 0.9, "bob": 0.9}, 100))
    page.goto(address(url, "context", context="c"))
    expect(rates).to_contain_text("uncorrected")
    assert not re.search("–|NaN", rates.inner_text())
    client.send(gold(f"i{item}", ("no", "yes")[item % 2], sampled=True) for item in range(0, 100, 3))
    expect(rates).to_contain_text(re.compile(r"\d+%–\d+%.*Corrected by 34 audited items"))
    client.send(votes("c", {"ann": 0.9, "bob": 0.9}, 50, first=100))
    expect(rates).to_contain_text("A further audit corrects them.No audit covers 50 items.")


def test_ranks_a_side_bias_and_a_copys_partners_are_shown(serve, page):
    client = Client(url := serve())
    client.declare("ranks", type="pairwise")
    client.send(compare(*pair, "weak", "a", "ranks", prompt=prompt) for pair in ("ab", "ba") for prompt in range(20))
    client.send(judges_with_copies(1, items=300).labels())
    page.goto(address(url, "context", context="ranks"))
    expect(page.locator("td[data-title='Could rank']")).to_have_text(["1", "2"])
    page.goto(address(url, "annotator", annotator="weak"))
    expect(page.locator("#scores")).to_contain_text("Side bias")
    expect(page.locator("#flags a")).to_have_text("weak-copy-0")
