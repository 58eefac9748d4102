"""The console's view of a difference, and the page that `streamctx report` writes."""

import json

import numpy as np
from playwright.sync_api import expect

from streamctx.cli import main
from tests.console.site import MARKUP, TOKENS, marked, new_context
from tests.support import wait_until
from tests.support.engines import compare, label
from tests.support.systems import Systems

OLD, NEW = marked("v1"), marked("v2")
CONTRAST = {"by": "system", "a": OLD, "b": NEW, "label": "pass", "pair_by": "prompt"}


def test_a_difference_is_chosen_and_its_audit_is_answered_to_a_verdict(site, page):
    systems = Systems(12, rates=(0, 1), flattered=(0, 0), context=new_context(), names=(OLD, NEW), accuracy=1)
    site.client.declare(systems.context, classes=["pass", "fail"])
    site.send(systems.messages)
    site.open(page, "context", context=systems.context)
    page.get_by_role("link", name="Compare by tag").click()
    expect(page.locator("#offers-by option")).to_have_count(2)
    for field, value in CONTRAST.items():
        page.locator(f"#choice [name={field}]").fill(value)
    page.keyboard.press("Enter")
    expect(page.locator("#conclusion")).to_contain_text("There is no verdict without an audit")
    expect(page.locator("#difference h2")).to_have_text(f"{NEW} less {OLD}")
    expect(page.locator("#rates tbody tr")).to_have_count(2)

    page.get_by_role("link", name="Answer an audit").click()
    shown = []
    for place in range(24):
        expect(page.locator("#queue .title")).to_contain_text(f"{place + 1} of 24")
        shown.append(page.locator("#queue h2").inner_text())
        page.keyboard.press("1" if systems.truth[shown[-1]] == "pass" else "2")
    expect(page.locator("#queue")).to_contain_text("You answered 24 items")
    prompts = [item.rpartition("/")[2] for item in shown]
    assert prompts[::2] == prompts[1::2]

    page.get_by_role("link", name="Back to the difference").click()
    expect(page.locator("#difference .pill")).to_have_text("decided")
    expect(page.locator("#conclusion")).to_contain_text("has a higher rate of 'pass'")
    expect(page.locator("#difference tbody tr")).to_have_count(3)
    page.locator("#rates").get_by_role("link", name=NEW).click()
    expect(page.locator("#items tbody tr")).to_have_count(12)


def test_a_declared_difference_is_a_link_and_a_wrong_one_says_why(site, page):
    systems = Systems(12, context=new_context(), names=(OLD, NEW))
    site.client.declare(systems.context, differences={marked("next"): CONTRAST})
    site.send(systems.messages)
    site.open(page, "difference", TOKENS["read_token"], context=systems.context, **CONTRAST | {"b": "v3"})
    expect(page.locator("#difference")).to_contain_text("no labelled item has 'v3'")
    page.get_by_role("link", name=marked("next")).click()
    expect(page.locator("#difference h2")).to_have_text(f"{NEW} less {OLD}")
    expect(page.locator("#choice [name=b]")).to_have_value(NEW)


def arena(context):
    """Three candidates, each far better than the last, before two good judges and one who favours the left."""
    rng, names = np.random.default_rng(0), [marked(name) for name in ("weak", "fair", "strong")]
    messages = [{"op": "context", "context": context, "settings": {"type": "pairwise"}}]
    for prompt in range(150):
        left, right = rng.permutation(3)[:2]
        for judge, bias in (("ann", 0), ("bob", 0), (marked("lefty"), 3)):
            winner = left if 2 * (left - right) + bias + rng.logistic() > 0 else right
            messages.append(compare(names[left], names[right], judge, names[winner], context, prompt=prompt))
    return messages


def test_a_report_shows_everything_as_text_and_loads_nothing(page, tmp_path):
    systems = Systems(rates=(0.7, 0.4), flattered=(0, 0.7), context=marked("</style>answers"), names=(OLD, NEW))
    copies = [each | {"annotator": marked("twin")} for each in systems.messages if each.get("annotator") == "ann"]
    again = [label(item, "bob", "pass", systems.context, sample=2) for item in systems.truth]
    messages = [*systems.messages, *copies, *again, *systems.audit(every=2), *arena("arena")]
    (tmp_path / "project.jsonl").write_text("\n".join(map(json.dumps, messages)))
    flags = [part for name, value in CONTRAST.items() for part in (f"--{name.replace('_', '-')}", value)]
    assert main(["report", str(tmp_path / "project.jsonl"), *flags, "-o", str(tmp_path / "report.html")]) == 0

    requests = []
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert (requests, page.title()) == ([page.url], "streamctx report")
    assert page.locator("img, b, script").count() == 0
    expect(page.locator("h2")).to_have_text([systems.context, "arena"])
    expect(page.locator(".difference .verdict")).to_contain_text("has a higher rate of 'pass'")
    judged, corrected, anytime = (each.bounding_box() for each in page.locator(".difference .interval").all())
    zero = page.locator(".difference .zero").first.bounding_box()["x"]
    assert anytime["x"] < corrected["x"] < corrected["x"] + corrected["width"] < anytime["x"] + anytime["width"] < zero
    assert judged["x"] + judged["width"] / 2 > zero
    expect(page.locator(".rates .interval")).to_have_count(4)
    expect(page.locator(".leaderboard tbody td:first-child")).to_have_text(
        [f"{n}{MARKUP}" for n in ("strong", "fair", "weak")]
    )
    expect(page.locator(".leaderboard .verdict")).to_contain_text("is first")
    of_answers, of_arena = page.locator(".judges").all()
    for words in ("Near-copies of another judge", "Often changing their answer when asked again: 'bob'", "Consistency"):
        expect(of_answers).to_contain_text(words)
    expect(of_arena).to_contain_text("Favouring one side: 'lefty")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_a_daemons_report_has_its_declared_differences(site, page, tmp_path):
    systems = Systems(60, context=new_context(), names=(OLD, NEW))
    site.client.declare(systems.context, differences={"next": CONTRAST, "later": CONTRAST | {"b": "v3"}})
    site.send(systems.messages)
    wait_until(lambda: site.client.context(systems.context).converged)
    where = ("--url", site.url, "--token", TOKENS["read_token"], "--context", systems.context)
    assert main(["report", *where, "-o", str(tmp_path / "report.html")]) == 0
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".difference")).to_contain_text("Draw an audit")
    expect(page.locator(".refusal")).to_contain_text("no labelled item has 'v3'")
    expect(page.locator(".rates")).to_contain_text("only what the judges say")
