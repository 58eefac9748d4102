"""Search, exclusions since a fall, the form of rules, and the count of what waits for review."""

import re

from playwright.sync_api import expect

from tests.console.site import marked, new_context
from tests.console.test_work import ANN, NO, YES, button, disputed, link
from tests.projects.test_watching import history
from tests.support import wait_until
from tests.support.engines import label


def search(page, words):
    page.get_by_label("Search").fill(words)
    page.keyboard.press("Enter")


def test_search_puts_an_exact_name_first(site, page):
    names = [*(f"a-zed{number}" for number in range(12)), "zed"]
    site.send(label(name, name, YES, name) for name in names)
    site.open(page, "search", q="zed")
    for place in ("contexts", "annotators", "items"):
        expect(page.locator(f"#{place} td.subject a").first).to_have_text("zed")
        expect(page.locator(f"#{place} td.subject")).to_have_count(10)


def test_a_repeated_search_is_made_again(site, page):
    site.open(page)
    expect(page.locator("#totals")).to_be_visible()
    search(page, "latecomer")
    expect(page.locator("#items")).to_contain_text("No labelled item matches")
    site.send([label("latecomer", ANN, YES, new_context())])
    search(page, "latecomer")
    expect(page.locator("#items td.subject a")).to_have_text(["latecomer"])


def test_review_them_keeps_to_the_search(site, page):
    context, items = disputed(site)
    site.open(page, "items", context=context, search="i2")
    link(page, "Review them").click()
    expect(page.locator("#queue h2")).to_have_text(items[2])
    page.keyboard.press("s")
    expect(page.locator("#queue")).to_contain_text("Nothing is waiting")


def test_an_exclusion_since_a_fall_stays_in_its_context_and_its_evidence_stays_in_view(site, page):
    fallen, steady, tired = new_context(), new_context(), marked("weary")
    for context, later in ((fallen, 0.5), (steady, 0.9)):
        messages = history(0.9, later, context=context)
        site.send(m | {"annotator": tired if m["annotator"] == "ann" else m["annotator"] + "3"} for m in messages)
    site.open(page, "annotator", annotator=tired)
    expect(page.locator("#contexts tr", has_text=fallen)).to_contain_text("drifted")
    button(page.locator("#flags"), "Exclude since the fall").click()
    wait_until(lambda: len(list(site.client.labels(context=fallen, annotator=tired))) < 400)
    assert len(list(site.client.labels(context=steady, annotator=tired))) == 600
    expect(page.locator(".evidence")).to_contain_text(
        re.compile(r"agree with [89]\d% of \d+ labels before.*[45]\d% of")
    )
    expect(page.locator("#history tbody tr")).to_contain_text(re.compile("Excluded .* since .*the main token"))


def test_the_rules_form_keeps_what_another_has_changed(site, page):
    context, _ = disputed(site)
    site.open(page, "context", context=context)
    page.get_by_label("Settle at this confidence").fill("0.9")
    page.get_by_label("Fewest annotators").fill("1")
    site.client.declare(context, confidence=0.7, max_annotators=9)
    expect(page.get_by_label("Escalate at")).to_have_value("9")
    button(page, "Save the rules").click()
    expect(page.locator("#outcome")).to_contain_text("`confidence` has been changed meanwhile, and is now 0.7")
    assert site.client.context(context).settings == {"classes": [NO, YES], "confidence": 0.7, "max_annotators": 9}
    expect(page.locator("main[aria-busy=true]")).to_have_count(0)
    button(page, "Save the rules").click()
    expect(page.locator("#outcome")).to_have_text("The rules are saved.")
    settings = site.client.context(context).settings
    assert [settings[name] for name in ("confidence", "min_annotators", "max_annotators")] == [0.9, 1, 9]


def test_a_change_of_classes_says_how_many_labels_it_leaves_out(site, page):
    context, _ = disputed(site)
    site.open(page, "context", context=context)
    page.get_by_label("Classes, one a line").fill(f"{NO}\nother")
    button(page, "Save the rules").click()
    expect(page.locator("#outcome")).to_contain_text("They leave out 3 labels that no longer fit")


def test_the_badge_leaves_out_closed_contexts_as_the_queue_does(site, page):
    disputed(site, 1)
    context, _ = disputed(site, 700, confidence=1)
    site.open(page)
    badge = page.locator("nav a", has_text="Review").locator(".pill")
    expect(badge).to_have_text(re.compile(r"7\d\d"))
    assert site.client.declare(context, closed=True).statuses["escalated"] == 700
    expect(badge).to_have_text(re.compile(r"^\d\d?$"))
