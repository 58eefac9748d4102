"""Every view and action, on an embedded daemon and on two instances, with markup in every name."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.site import MARKUP, TOKENS, marked, new_context
from tests.projects.test_watching import history
from tests.support import wait_until
from tests.support.engines import compare, gold, label

YES, NO = marked("yes"), marked("no")
ANN, BOB = marked("ann"), marked("bob")


def disputed(site, count=3, **settings):
    """Return a new context, in which two annotators disagree on every item."""
    context = new_context()
    site.client.declare(context, **{"classes": [NO, YES], "max_annotators": 2} | settings)
    items = [marked(f"i{number}") for number in range(count)]
    site.send(label(item, who, said, context) for item in items for who, said in ((ANN, YES), (BOB, NO)))
    return context, items


def link(place, name):
    return place.get_by_role("link", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name)


def press(page, *keys):
    """Press keys as a reviewer would who waits for the page."""
    for key in keys:
        expect(page.locator("main[aria-busy=true]")).to_have_count(0)
        page.keyboard.press(key)


def test_the_overview_says_why_input_was_rejected(site, page):
    context, [item, *_] = disputed(site)
    [refusal, _] = site.client.send([label(item, who, marked("maybe"), context) for who in (ANN, BOB)]).rejected
    site.open(page)
    row = page.locator("#rejections tbody tr", has_text=refusal.reason)
    expect(row.locator("td.number")).to_have_text("2")
    assert "<img" in row.inner_text()


def test_the_overview_leads_to_each_kind_of_thing_and_back_and_reload_work(site, page):
    context, [item, *_] = disputed(site)
    fetched = []
    page.on("request", lambda sent: fetched.append(sent.url))
    site.open(page)
    expect(page.locator("#state")).to_have_text("converged")
    expect(page.locator("#updated")).to_have_text(re.compile(r"updated \d\d:\d\d:\d\d"))
    expect(page.locator("#throughput polyline")).to_have_count(2)
    page.locator("#totals div", has_text="Escalated").get_by_role("link").click()
    expect(page.locator("#items tbody tr", has_text=context)).to_have_count(3)

    link(page.locator("#items tr", has_text=context), item).click()
    expect(page.locator("h1")).to_have_text(item)
    expect(page.locator("#votes tbody tr")).to_have_count(2)
    expect(page.locator("#votes tr", has_text=ANN)).to_contain_text(YES)
    link(page.locator("#votes"), ANN).click()
    page.reload()
    expect(page.locator("h1")).to_have_text(ANN)
    link(page.locator("#contexts"), context).click()
    expect(page.locator("h1")).to_have_text(context)
    assert page.title() == f"{context} · streamctx"
    for earlier in (ANN, item):
        page.go_back()
        expect(page.locator("h1")).to_have_text(earlier)
    assert page.locator("main img").count() == 0
    assert all(url.startswith(site.url) and "/internal/" not in url and TOKENS["token"] not in url for url in fetched)


def test_search_finds_contexts_annotators_and_items_by_name_or_text(site, page):
    context = new_context() + "Needle"
    described = {"op": "item", "context": context, "item": marked("unlabelled"), "text": marked("a NEEDLE in hay")}
    site.send([label(marked("needle-item"), marked("needle-person"), YES, context), described])
    site.open(page)
    expect(page.locator("#totals")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("needle\n")
    for place, name in (
        ("contexts", context),
        ("annotators", marked("needle-person")),
        ("items", marked("needle-item")),
    ):
        expect(page.locator(f"#{place} td.subject a")).to_have_text([name])
    link(page.locator("#described"), marked("unlabelled")).click()
    expect(page.locator("#content")).to_have_text(described["text"])
    site.open(page, "item", context=context, item="missing")
    expect(page.locator("main")).to_have_text("Nothing is known by that name.")


@pytest.mark.parametrize("view", ["contexts", "annotators", "items"])
def test_a_long_list_is_filtered_sorted_and_paged_to_its_end(site, page, view):
    names = [marked(f"long-{view}-{number:03}") for number in range(120)]
    contexts = [new_context(0), new_context(1)]
    site.send(
        label(**{"item": "i", "annotator": ANN, "context": contexts[at % 2], view.removesuffix("s"): name}, answer=YES)
        for at, name in enumerate(names)
    )
    site.open(page, view)
    page.get_by_label("Find").fill(f"LONG-{view}")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("search="))
    expect(page.locator("td.subject a", has_text=f"long-{view}")).to_have_count(50)
    if view == "annotators":
        page.get_by_label("Order").select_option("name")
        expect(page.locator("td.subject a").first).to_have_text(names[0])
        wait_until(lambda: len([card for card in site.client.annotators() if card.annotator in names]) == 120)
    if view == "items":  # the order of doubts can change between pages while the fit moves
        page.get_by_label("Order").select_option("arrival")
        page.wait_for_url(re.compile("arrival"))
        page.reload()
    found = []
    for size in (50, 50, 20):
        rows = page.locator("td.subject a")
        expect(rows).to_have_count(size)
        expect(rows.first).not_to_have_text(found[-50] if found else "")
        found += rows.all_inner_texts()
        if size == 50:
            link(page, "Next page").click()
    assert (sorted(found) if view == "items" else found) == names
    expect(link(page, "Next page")).to_have_count(0)
    page.reload()
    link(page, "First page").click()
    expect(page.locator("td.subject a").first).to_have_text(found[0])


def test_the_queue_is_worked_by_keyboard(site, page):
    context, items = disputed(site, 5)
    site.send([{"op": "item", "context": context, "item": items[0], "text": MARKUP, "url": "https://example.org/a?b"}])
    site.open(page, "review", queue="escalated", context=context)
    expect(page.locator("#queue h2")).to_have_text(items[0])
    expect(page.locator("#content p").first).to_have_text(MARKUP)
    expect(page.locator("#content a")).to_have_attribute("href", "https://example.org/a?b")
    expect(page.locator("#votes td[data-title=Trust]")).to_have_text([re.compile(r"0\.\d\d")] * 2)
    press(page, *"21s2")
    expect(page.locator("#queue h2")).to_have_text(items[4])
    wait_until(lambda: site.gold(context) == {items[0]: YES, items[1]: NO, items[3]: YES})

    page.reload()
    expect(page.locator("#queue h2")).to_have_text(items[4])
    press(page, *"uu")
    expect(page.locator("#queue h2")).to_have_text(items[2])
    wait_until(lambda: site.gold(context).keys() == {items[0], items[1]})
    site.send(label(items[2], marked(f"more{number}"), YES, context) for number in range(8))
    expect(page.locator("#votes tbody tr")).to_have_count(10)
    expect(page.locator("#answer b")).to_have_text(YES)
    press(page, "a")
    expect(page.locator("#queue h2")).not_to_have_text(items[2])
    wait_until(lambda: site.gold(context).get(items[2]) == YES)
    page.locator("#answering").get_by_role("button", name=NO).click()
    press(page, "s")
    expect(page.locator("#queue")).to_contain_text("You answered 4 items and skipped 1.")
    button(page, "Start again").click()
    expect(page.locator("#queue h2")).to_have_text(items[4])


def test_an_audit_keeps_its_sample_and_corrects_the_rates(site, page):
    context, items = disputed(site, 4)
    site.open(page, "context", context=context)
    expect(page.locator("#rates")).to_contain_text("uncorrected")
    link(page.locator("#rates"), "An audit").click()
    expect(page.locator("#queue")).to_contain_text("1 of 4")
    page.keyboard.press("2")
    expect(page.locator("#queue")).to_contain_text("2 of 4")
    second = page.locator("#queue h2").inner_text()
    page.reload()
    expect(page.locator("#queue h2")).to_have_text(second)
    press(page, *"221")
    expect(page.locator("#queue")).to_contain_text("You answered 4 items")
    link(page, context).click()
    expect(page.locator("#rates")).to_contain_text("Corrected by 4 audited items")
    expect(page.locator("#rates tr", has_text=YES)).to_contain_text("75%")
    expect(page.locator("#quality")).to_contain_text(re.compile("Krippendorff.*Calibration error"))
    assert site.gold(context).keys() == set(items)
    site.open(page, "review", queue="audit")
    expect(page.locator("#queue h2")).to_have_text("Choose a context to audit")


@pytest.mark.parametrize(
    ("kind", "given", "typed", "stored"),
    [
        ("categorical", [YES, NO], marked("other"), marked("other")),
        ("scalar", [1.5, 2.5], "2.25", 2.25),
        ("vector", [[1, 2], [3, 4]], "[2, 3]", [2, 3]),
        ("text", [marked("a cat"), marked("a hat")], marked("a bat"), marked("a bat")),
    ],
)
def test_an_answer_of_any_type_can_be_typed_in_the_uncertain_queue(site, page, kind, given, typed, stored):
    context, item = new_context(), marked("i")
    site.client.declare(context, type=kind)
    site.send(label(item, who, said, context) for who, said in zip((ANN, BOB), given, strict=True))
    site.open(page, "review", queue="uncertain", context=context)
    expect(page.locator("#queue h2")).to_have_text(item)
    if kind == "scalar":
        page.keyboard.type("esoon\n")
        expect(page.locator("#outcome")).to_contain_text("Not saved: `label` 'soon' is not a number")
    press(page, "e")
    page.keyboard.press("Control+a")
    page.keyboard.type(f"{typed}\n")
    expect(page.locator("#queue")).to_contain_text("You answered 1 item ")
    wait_until(lambda: site.client.posterior(context, item).label == stored)
    page.keyboard.press("u")
    expect(page.locator("#queue h2")).to_have_text(item)
    wait_until(lambda: not site.gold(context))


def test_an_items_own_view_gives_and_withdraws_gold(site, page):
    context, [item, *_] = disputed(site)
    site.open(page, "item", context=context, item=item)
    page.locator("#answering").get_by_role("button", name=YES).click()
    expect(page.locator("#verdict .pill")).to_have_text(["settled", "gold"])
    button(page, "Withdraw the gold").click()
    expect(page.locator("#verdict .pill")).to_have_text(["escalated"])


def test_a_flagged_annotator_is_counted_comes_first_is_explained_and_can_be_excluded_and_included(site, page):
    context, tired = new_context(), marked("tired")
    names = {"ann": tired, "yes": YES, "no": NO}
    messages = history(0.9, 0.5, context=context)
    site.send(
        m | {"annotator": names.get(m["annotator"], marked(m["annotator"] + "2")), "label": names[m["label"]]}
        for m in messages
    )
    site.send(gold(f"i{number}", (NO, YES)[number % 2], context) for number in range(10))
    site.open(page, "annotators", context=context)
    expect(page.locator("nav a", has_text="Annotators").locator(".pill")).to_be_visible()
    expect(page.locator("td.subject").first).to_have_text(f"{tired}drifted")
    page.get_by_label("Flag", exact=False).first.select_option("drifted")
    expect(page.locator("td.subject")).to_have_count(1)
    link(page, tired).click()
    expect(page.locator("#flags")).to_contain_text(
        re.compile("fallen toward guessing.*It changed at about 14 Nov 2023")
    )
    expect(page.locator("#scores")).to_contain_text(re.compile(r"Recent accuracy[345]\d%.*On gold.*10 labels"))
    expect(page.locator("#contexts tbody tr")).to_contain_text(re.compile(f"{re.escape(YES)}: \\d+%"))
    expect(page.locator("#labels tbody tr")).to_have_count(50)
    link(page.locator("#labels"), "Next page").click()
    expect(page.locator("#labels td.subject").first).to_have_text("i50")

    def standing():
        return len(list(site.client.labels(annotator=tired)))

    for place, words, left in (
        ("#flags", "Exclude since the fall", range(270, 330)),
        ("#contexts", "Include here", [600]),
        ("#flags", "Exclude everywhere", [0]),
        ("#flags", "Include everywhere", [600]),
        ("#contexts", "Exclude here", [0]),
    ):
        button(page.locator(place), words).click()
        wait_until(lambda left=left: standing() in left, words)
    expect(page.locator("#flags")).to_contain_text("left out of the results")


def test_rules_are_edited_and_a_context_is_closed_and_reopened(site, page):
    context, _ = disputed(site)
    site.open(page, "context", context=context)
    expect(page.get_by_label("Classes, one a line")).to_have_value(f"{NO}\n{YES}")
    page.get_by_label("Fewest annotators").fill("5")
    button(page, "Save the rules").click()
    expect(page.locator("#outcome")).to_contain_text("larger than `max_annotators`")
    expect(page.locator("main[aria-busy=true]")).to_have_count(0)
    page.get_by_label("Escalate at").fill("")
    page.get_by_label("Settled items are final").select_option("true")
    page.get_by_label("Classes, one a line").fill(f"{NO}\n{YES}\n{MARKUP}\n")
    button(page, "Save the rules").click()
    expect(page.locator("#progress")).to_contain_text(re.compile("Escalated0.*Open3"))
    assert site.client.context(context).settings == {"classes": [NO, YES, MARKUP], "min_annotators": 5, "final": True}

    button(page, "Close this context").click()
    expect(page.get_by_label("Fewest annotators")).to_be_disabled()
    assert site.client.context(context).closed
    site.open(page, "review", queue="uncertain", context=context)
    expect(page.locator("#queue")).to_contain_text("Nothing is waiting")
    page.go_back()
    button(page, "Reopen this context").click()
    expect(page.get_by_label("Fewest annotators")).to_be_enabled()


def test_comparisons_ratings_and_numbers_are_ranked(site, page):
    best, middle, worst = map(marked, ("best", "middle", "worst"))
    wins = [(best, middle), (best, worst), (middle, worst)]
    for kind, title in (("pairwise", "Leaderboard"), ("ordinal", "Highest rated"), ("scalar", "Highest values")):
        site.client.declare(context := new_context(), type=kind)
        if kind == "pairwise":
            site.send(compare(*sides, who, sides[0], context, prompt=MARKUP) for sides in wins for who in (ANN, BOB))
        else:
            site.send(
                label(item, who, level, context)
                for level, item in enumerate([worst, middle, best])
                for who in (ANN, BOB)
            )
        site.open(page, "context", context=context)
        expect(page.locator("#items h2")).to_have_text(title)
        link(page.locator("#items"), "All").click()
        expect(page.locator("h1")).to_have_text("Items")
        expect(page.locator("td.subject")).to_have_text([f"1. {best}", f"2. {middle}", f"3. {worst}"])
        if kind == "pairwise":
            link(page, worst).click()
            expect(page.locator("#votes .said", has_text=f"{best} beat {worst}{MARKUP}")).to_have_count(2)


def test_what_the_page_offers_follows_the_token(site, page):
    context, [item, *_] = disputed(site)
    site.open(page, "review", token="wrong", context=context)
    for told, token in (
        ("That token is wrong", TOKENS["label_token"]),
        ("only takes assignments", TOKENS["read_token"]),
    ):
        expect(page.locator("#notice")).to_contain_text(told)
        page.locator("#token").fill(token)
        page.keyboard.press("Enter")
    expect(page.locator("#queue h2")).to_have_text(item)
    press(page, *"1as")
    expect(page.locator("#queue h2")).not_to_have_text(item)
    assert not site.gold(context)
    for view, parameters in (("item", {"item": item}), ("annotator", {"annotator": ANN}), ("context", {})):
        site.open(page, view, context=context, **parameters)
        expect(page.locator("main")).to_contain_text("This token only reads")
        expect(page.locator("main button")).to_have_count(0)
    button(page, "Sign out").click()
    expect(page.locator("#sign-in")).to_be_visible()
