"""Spans in their text and boxes on their image, and keeping or dropping candidates as gold."""

import pytest
from playwright.sync_api import expect

from tests.console.media import PICTURE
from tests.console.site import MARKUP, TOKENS, marked, new_context
from tests.support.engines import label

TEXT = f"😀😀 Ann of New York {MARKUP}"
PERSON = marked("PER")
ANN = {"start": 3, "end": 6, "class": PERSON}
CITY, YORK = {"start": 10, "end": 18, "class": "LOC"}, {"start": 14, "end": 18, "class": "ORG"}
STRAY = {"start": 7, "end": 9, "class": "LOC"}
CAR, BUS = {"box": [20, 10, 60, 50], "class": "car"}, {"box": [120, 40, 180, 90], "class": "bus"}


def project(site, label_type, agreed, stray, items=("one",), **description):
    """Return a context in which four annotators give the same marks, and the last a stray one too."""
    context = new_context()
    site.client.declare(context, type=label_type)
    described = [{"op": "item", "context": context, "item": item} | description for item in items]
    labels = [
        label(item, who, agreed + [stray] * (who == "dee"), context)
        for item in items
        for who in ("al", "bo", "cy", "dee")
    ]
    site.send([*described, *labels])
    return context


def candidate(page, words):
    return page.locator("#candidates tbody tr", has_text=words)


def test_spans_lie_on_the_right_words_after_emoji_and_may_nest(site, page):
    context = project(site, "spans", [ANN, CITY, YORK], STRAY, text=TEXT)
    site.open(page, "item", context=context, item="one")
    expect(page.locator("#content mark")).to_have_text(["Ann", "New ", "York"])
    expect(page.locator("#content .nested")).to_have_text("York")
    expect(page.locator("#content sub")).to_have_text([PERSON, "LOC", "ORG"])
    expect(page.locator("#content span.given")).to_have_text("of")
    expect(page.locator("#votes tr", has_text="dee")).to_contain_text("of LOC; New York LOC")
    page.locator("#content select").select_option(label="al")
    expect(page.locator("#content span.given")).to_have_count(0)
    expect(page.locator("#content")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0


def test_a_reviewer_keeps_and_drops_candidates_and_saves_them_as_gold(site, page):
    context = project(site, "spans", [ANN, CITY], STRAY, text=TEXT)
    site.open(page, "item", context=context, item="one")
    candidate(page, "of LOC").get_by_role("button", name="Dropped").click()
    candidate(page, "New York").get_by_role("button", name="Kept").click()
    expect(page.locator("#content mark")).to_have_text(["Ann", "of"])
    page.get_by_role("button", name="Save 2 marks as gold").click()
    expect(page.locator("#outcome")).to_contain_text("saved as gold")
    assert site.gold(context) == {"one": [ANN, STRAY]}
    expect(candidate(page, "New York")).to_contain_text("0%")


def test_the_queue_accepts_what_is_on_the_screen_and_an_empty_answer_is_gold(site, page):
    context = project(site, "spans", [ANN], STRAY, items=("one", "two"), text=TEXT)
    site.open(page, "review", queue="uncertain", context=context)
    first = page.locator("#queue h2").inner_text()
    candidate(page, "Ann").get_by_role("button", name="Kept").click()
    page.keyboard.press("a")
    expect(page.locator("#queue h2")).not_to_have_text(first)
    expect(page.get_by_role("button", name="Type one")).to_have_count(0)
    page.keyboard.press("a")
    expect(page.locator("#queue")).to_contain_text("You answered 2 items")
    assert site.gold(context) == {"one": [ANN], "two": [ANN]} | {first: []}


def test_an_image_is_loaded_only_when_asked_for_and_its_host_learns_nothing(site, page, media_host):
    host, requests = media_host
    context = project(site, "boxes", [CAR], BUS, url=f"{host}/street.svg")
    site.open(page, "item", context=context, item="one")
    expect(page.locator("svg.marked .given")).to_have_count(4)
    assert requests == []
    page.get_by_role("button", name="Load from").click()
    picture, car = page.locator("svg.marked image"), page.locator("svg.marked .kept")
    expect(picture).to_be_visible()
    frame, drawn = (each.evaluate("(shape) => shape.getBoundingClientRect().toJSON()") for each in (picture, car))
    assert (drawn["x"] - frame["x"]) / frame["width"] == pytest.approx(0.1, abs=0.01)
    assert drawn["height"] / frame["height"] == pytest.approx(0.4, abs=0.02)
    assert all({"Referer", "Authorization"}.isdisjoint(headers) for headers in requests)

    page.locator("svg.marked .dropped").click()
    page.get_by_role("button", name="Save 2 marks as gold").click()
    expect(page.locator("#outcome")).to_contain_text("saved as gold")
    assert site.gold(context) == {"one": [CAR, BUS]}


def test_an_image_that_cannot_be_fetched_can_be_opened_from_a_file(site, page, media_host):
    context = project(site, "boxes", [CAR], BUS, url=f"{media_host[0]}/gone.png")
    site.open(page, "item", context=context, item="one")
    page.get_by_role("button", name="Load from").click()
    expect(page.locator("#content")).to_contain_text("could not be loaded")
    page.locator("#content input").set_input_files({"name": "a.svg", "mimeType": "image/svg+xml", "buffer": PICTURE})
    expect(page.locator("svg.marked image")).to_have_attribute("width", "200")


def test_a_reader_sees_the_candidates_and_the_annotators_recall_but_changes_nothing(site, page):
    context = project(site, "boxes", [CAR], BUS)
    site.open(page, "item", token=TOKENS["read_token"], context=context, item="one")
    expect(page.locator("#candidates td[data-title=Decision]")).to_have_text(["kept", "dropped"])
    expect(page.locator("#candidates button")).to_have_count(0)
    site.open(page, "context", context=context)
    expect(page.get_by_role("columnheader", name="Recall")).to_be_visible()
    expect(page.locator("main")).to_contain_text("1 mark")
    site.open(page, "annotator", annotator="dee")
    expect(page.locator("#contexts tr", has_text=context)).to_contain_text("precision")
