"""Several reviewers, slow and failing saves, and what the queue shows and says."""

import itertools
import random
import re

import pytest
from playwright.sync_api import expect

from tests.console.site import TOKENS, Site, marked, new_context
from tests.console.test_work import ANN, BOB, NO, YES, button, disputed, press
from tests.support import wait_until
from tests.support.command import daemon_in
from tests.support.engines import gold, label

SAVES = re.compile(r"/v1/(gold|labels)$")
PRESS_2_AT_THE_NEXT_OUTCOME = """() => new MutationObserver((_, observer) => {
    observer.disconnect();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "2", bubbles: true }));
}).observe(document.querySelector("#outcome"), { childList: true })"""


def shown(page):
    return page.locator("#queue h2")


def test_two_reviewers_clear_one_queue_through_slow_and_failing_saves(site, page, other_page):
    context, items = disputed(site, 40, confidence=1)
    rng, held, finished = random.Random(0), [], set()

    def hold_saves(tab):
        """Hold each save for a turn or more. Of each tab's own, some fail before they are stored, and some after."""
        fates = itertools.cycle(("stored", "refused", "stored", "stored", "lost", "stored", "stored"))
        tab.route(SAVES, lambda route: held.append((route, next(fates))))

    def finish(route, fate):
        finished.add(fate)
        if fate == "refused":
            route.fulfill(status=503, json={"error": "the journal is busy"})
        else:
            response = route.fetch()
            route.abort() if fate == "lost" else route.fulfill(response=response)

    pages, meant = {"rae": page, "sam": other_page}, {}
    for (name, tab), url in zip(pages.items(), (site.urls[0], site.urls[-1]), strict=True):
        token = site.client.issue_token(name, role="reviewer", contexts=[context]).token
        hold_saves(tab)
        Site(url).open(tab, "review", token=token, context=context)
        expect(shown(tab)).to_be_visible()
    assert shown(page).inner_text() != shown(other_page).inner_text()

    def take_turns():
        for name, tab in pages.items():
            item = tab.evaluate("document.querySelector('main:not([aria-busy=true]) #queue h2')?.textContent")
            if item is not None:
                key, impatient = ("12", "21")[items.index(item) % 2 ^ (name == "sam")]
                meant[name, item] = (NO, YES)[int(key) - 1]
                tab.keyboard.type(key + impatient)
        while held and rng.random() < 0.7:
            finish(*held.pop(0))
        return not held and all("Nothing is waiting" in tab.locator("main").inner_text() for tab in pages.values())

    wait_until(take_turns, "the queue to be cleared", timeout=240)
    given = [each for each in site.client.history(context=context) if each.op == "gold"]
    assert sorted(each.item for each in given) == sorted(items)
    assert all(each.label == meant[each.by, each.item] for each in given)
    assert {each.by for each in given} == {"rae", "sam"}
    assert finished == {"stored", "refused", "lost"}
    authors = page.locator("#history td[data-title=By]")
    site.open(page, "context", context=context)
    expect(authors).to_have_text([each.by for each in given[:20]])  # the latest
    for name, item in {each.by: each.item for each in given}.items():
        site.open(page, "item", context=context, item=item)
        expect(authors).to_have_text([name])


def test_two_tabs_get_different_items(site, page, other_page):
    context, items = disputed(site)
    for tab, item in ((page, items[0]), (other_page, items[1])):
        site.open(tab, "review", context=context)
        expect(shown(tab)).to_have_text(item)


def test_neither_an_answer_nor_an_undo_replaces_what_another_gave_meanwhile(site, page):
    context, items = disputed(site, confidence=1)
    site.open(page, "review", context=context)
    expect(shown(page)).to_have_text(items[0])
    press(page, "1")
    expect(shown(page)).to_have_text(items[1])
    site.send([gold(item, YES, context) for item in items[:2]])
    press(page, "1")
    expect(page.locator("#outcome .bad")).to_contain_text(f"{items[1]}: Not saved: its gold has changed")
    expect(shown(page)).to_have_text(items[2])
    press(page, "u")
    expect(page.locator("#outcome .bad")).to_contain_text(f"{items[0]}: Not saved: its gold has changed")
    assert site.gold(context) == dict.fromkeys(items[:2], YES)


def test_keys_pressed_ahead_of_a_failed_save_answer_nothing_and_the_error_stays(site, page):
    context, items = disputed(site, confidence=1)
    held = []
    # The route stays throughout, since Chromium misses requests made just as it starts or stops intercepting them.
    page.route(SAVES, lambda route: route.continue_() if held else held.append(route))
    site.open(page, "review", context=context)
    expect(shown(page)).to_have_text(items[0])
    page.keyboard.type("12")
    wait_until(lambda: page.locator("main[aria-busy=true]").count() and held, "the save")
    page.evaluate(PRESS_2_AT_THE_NEXT_OUTCOME)
    held[0].fulfill(status=503, json={"error": "the journal is busy"})
    expect(page.locator("#outcome")).to_contain_text("the journal is busy")
    press(page, "s")
    expect(shown(page)).to_have_text(items[1])
    press(page, "2")
    expect(page.locator("#outcome")).to_contain_text(re.compile("Saved gold.*the journal is busy"))
    assert site.gold(context) == {items[1]: YES}
    button(page, "Dismiss").click()
    expect(page.locator("#outcome .bad")).to_have_count(0)


def test_a_double_click_answers_one_item_even_if_the_next_has_come(site, page):
    context, items = disputed(site, confidence=1)
    site.open(page, "review", context=context)
    button(page, "Accept the answer").click()
    expect(shown(page)).to_have_text(items[1])
    expect(page.locator("#outcome")).to_contain_text("Saved gold")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "s")
    expect(shown(page)).to_have_text(items[2])
    assert site.gold(context).keys() == {items[0]}


def test_number_keys_keep_their_meaning_while_an_item_is_shown(site, page):
    context = new_context()
    site.send(gold(f"other{number}", f"class{number}", context) for number in range(10))
    site.send(label("i", who, said, context) for who, said in ((ANN, "mole"), (BOB, "mole"), ("cy", "newt")))
    site.open(page, "review", queue="uncertain", context=context)
    expect(page.locator("#answering .classes button").first).to_have_text("1mole")
    site.send(label("i", f"more{number}", "newt", context) for number in range(8))
    expect(page.locator("#answer b")).to_have_text("newt")
    press(page, "1")
    assert wait_until(lambda: site.gold(context).get("i")) == "mole"


def test_a_class_that_is_a_digit_has_that_key(site, page):
    site.client.declare(context := new_context(), classes=[0, 1, "unsure"], confidence=1)
    site.send(label(item, ANN, 0, context) for item in "abc")
    site.open(page, "review", queue="uncertain", context=context)
    for item, key in zip("abc", "102", strict=True):
        expect(shown(page)).to_have_text(item)
        press(page, key)
    expect(page.locator("#queue")).to_contain_text("You answered 3 items")
    assert site.gold(context) == {"a": "1", "b": "0", "c": "unsure"}


def test_a_question_is_reviewed_as_one_item_with_boxes_to_tick(site, page):
    options = [marked("red"), "green", "blue"]
    site.client.declare(context := new_context(), options=options[::-1])
    site.send([label("i", ANN, [], context)])
    site.client.declare(context, options=options, max_annotators=2)  # which is the order that is shown
    site.send(label("i", who, ticks, context) for who, ticks in ((ANN, options[:2]), (BOB, [options[0], "blue"])))
    site.open(page, "review", context=context)
    expect(shown(page)).to_have_text("i")
    expect(page.locator("#votes .said")).to_have_text([re.compile(f"{re.escape(options[0])}, (green|blue)$")] * 2)
    expect(page.locator("#votes td[data-title=Trust]")).to_have_text([re.compile(r"0\.\d\d")] * 2)
    boxes = page.get_by_role("checkbox")
    expect(boxes.first).to_be_checked()
    press(page, "1")
    expect(boxes.first).not_to_be_checked()
    boxes.nth(1).check()
    boxes.nth(2).uncheck()
    press(page, "a")
    expect(page.locator("#queue")).to_contain_text("You answered 1 item and skipped 0")
    given = {
        each.context.removeprefix(f"{context}/"): each.label for each in site.client.labels(context=context, op="gold")
    }
    assert given == {options[0]: "no", "green": "yes", "blue": "no"}
    press(page, "u")
    expect(shown(page)).to_have_text("i")
    assert not site.gold(context)


def test_nan_is_not_called_saved(site, page):
    site.client.declare(context := new_context(), type="scalar")
    site.send([label("i", ANN, 1.5, context)])
    site.open(page, "review", queue="uncertain", context=context)
    page.locator("#answering [name=answer]").fill("NaN")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("Not saved: `label` is blank or NaN")
    expect(shown(page)).to_have_text("i")


def test_gold_that_is_outranked_is_not_called_saved(site, page):
    context, [item, *_] = disputed(site)
    site.send([gold(item, NO, context, time=page.evaluate("Date.now()") / 1000 + 200)])
    site.open(page, "item", context=context, item=item)
    page.locator("#answering").get_by_role("button", name=YES).click()
    expect(page.locator("#outcome")).to_contain_text("Not saved: an event that is dated later outranks")


def test_an_undo_that_restores_older_gold_says_so(site, page):
    context, items = disputed(site, 2)
    site.open(page, "review", queue="audit", context=context)
    [second] = set(items) - {shown(page).inner_text()}
    site.send([gold(second, NO, context)])
    press(page, "s")
    expect(shown(page)).to_have_text(second)
    press(page, "2")
    expect(page.locator("#queue")).to_contain_text("You answered 1 item")
    press(page, "u")
    expect(page.locator("#outcome")).to_contain_text("is restored")
    assert site.gold(context) == {second: NO}


def test_the_next_item_opens_at_its_top(site, page):
    context, items = disputed(site, confidence=1)
    site.send({"op": "item", "context": context, "item": item, "text": "A line\n" * 300} for item in items)
    site.open(page, "review", context=context)
    page.locator("#answering").get_by_role("button", name=YES).click()
    expect(shown(page)).to_have_text(items[1])
    expect(shown(page)).to_be_in_viewport()


def test_a_reviewer_signs_in_to_their_own_contexts_and_can_change_no_rule(site, page):
    (context, [item, *_]), (other, _) = disputed(site), disputed(site)
    site.open(page, token=site.client.issue_token("una", role="reviewer", contexts=[context]).token)
    expect(page.locator("nav a")).to_have_text(["Review3", "Contexts"])
    expect(page.locator("#queue td.subject")).to_have_text([context])
    page.locator("#queue td.subject a").click()
    expect(shown(page)).to_have_text(item)
    press(page, "2")
    expect(page.locator("#outcome")).to_contain_text("Saved gold")
    site.open(page, "item", context=context, item=item)
    expect(page.locator("#history tbody tr")).to_contain_text([f"the gold {YES}una"])
    site.open(page, "context", context=context)
    expect(page.get_by_label("Fewest annotators")).to_be_disabled()
    site.open(page, "context", context=other)
    expect(page.locator("#notice")).to_contain_text("Refused: this token needs a `context`")


@pytest.mark.parametrize("is_allowed", [False, True])
def test_media_show_from_allowed_hosts_or_at_one_key_and_the_host_learns_nothing(
    tmp_path, page, media_host, is_allowed
):
    host, requests = media_host
    with daemon_in(tmp_path, **TOKENS, **({"media_hosts": "127.0.0.*"} if is_allowed else {})) as daemon:
        site = Site(daemon.url)
        context, items = disputed(site, 2)
        urls = zip(items, ("picture", "sound"), strict=True)
        site.send({"op": "item", "context": context, "item": item, "url": f"{host}/{path}"} for item, path in urls)
        site.open(page, "review", context=context)
        if not is_allowed:
            expect(button(page, "Load from 127.0.0.1")).to_be_visible()
            assert requests == []
            press(page, "l")
        expect(page.locator("#content img")).to_have_js_property("naturalWidth", 200)
        press(page, "s")
        expect(page.locator("#content audio")).to_have_js_property("duration", 1)
    assert all({"Referer", "Authorization"}.isdisjoint(headers) for headers in requests)
