"""What people do in Label Studio, and what should come of it. The labels are invented.

A result maps a question and a task's text to its votes, or to its gold, or to its number of labels and its marks.
"""

from collections.abc import Callable
from dataclasses import dataclass

TEXT, IMAGE = '<Text name="text" value="$text"/>', '<Image name="image" value="$image"/>'
NAMES = '<Labels name="names" toName="text"><Label value="PER"/><Label value="PLACE"/></Labels>'
THINGS = '<RectangleLabels name="things" toName="image"><Label value="car"/><Label value="bus"/></RectangleLabels>'
MOOD = '<Choices name="mood" toName="text"><Choice value="pos"/><Choice value="neg"/></Choices>'
FORM = """
<Choices name="tags" toName="text" choice="multiple"><Choice value="sport"/><Choice value="money"/></Choices>
<Rating name="stars" toName="text"/><Number name="age" toName="text"/><TextArea name="why" toName="text"/>
<Taxonomy name="kind" toName="text">
  <Choice value="Animal"><Choice value="Cat"/><Choice value="Dog"/></Choice>
</Taxonomy>
<Labels name="names" toName="text"><Label value="PLACE"/></Labels>"""
DYNAMIC = '<Choices name="tags" toName="text" choice="multiple" value="$options"/>'


def answer(name, kind, value):
    return {"from_name": name, "to_name": "text", "type": kind, "value": {kind: value}}


POS, NEG = (answer("mood", "choices", [mood]) for mood in ("pos", "neg"))


@dataclass(frozen=True)
class Case:
    act: Callable
    controls: str
    exported: dict
    """The result of the JSON export."""
    live: dict
    """The result of the webhooks."""
    repaired: dict
    """The result of the webhooks and then the export."""
    flat: bool
    """Whether the CSV, TSV and JSON-MIN exports give what the JSON export does."""


CASES = {}


def case(exported, *, shown=TEXT, controls=MOOD, live=None, repaired=None, flat=True):
    def register(act):
        results = (exported if result is None else result for result in (live, repaired))
        CASES[act.__name__] = Case(act, f"<View>{shown}{controls}</View>", exported, *results, flat)

    return register


@case({("mood", "one"): {"pos": 1, "neg": 1}, ("mood", "two"): {"neg": 2}})
def create_edit_and_skip(project):
    one, two = project.task("one"), project.task("two")
    project.task("untouched")
    project.annotate(one, "ann", POS)
    project.edit(project.annotate(one, "bob", POS), NEG)
    project.annotate(one, "cy", was_cancelled=True)
    project.annotate(two, "ann", NEG)
    project.annotate(two, "bob", NEG)


@case({("mood", "kept"): {"pos": 1, "neg": 1}})
def delete(project):
    kept, *others = map(project.task, ("kept", "deleted", "deleted in bulk", "cleared in bulk"))
    for task in others:
        project.annotate(task, "ann", POS)
    project.annotate(kept, "ann", POS)
    project.annotate(kept, "cy", NEG)
    project.server.call("DELETE", f"/api/annotations/{project.annotate(kept, 'bob', NEG)}/")
    project.server.call("DELETE", f"/api/tasks/{others[0]}/")
    project.act("delete_tasks", others[1])
    project.act("delete_tasks_annotations", others[2])


@case({("mood", "one"): "neg"}, flat=False)
def mark_ground_truth(project):
    task = project.task("one")
    project.annotate(task, "ann", POS)
    project.annotate(task, "bob", NEG, ground_truth=True)


@case(
    {("mood", "named"): {"pos": 2, "neg": 1}, ("mood", "nameless"): {"pos": 2, "neg": 1}, ("mood", "alone"): "pos"},
    live={},
    flat=False,
)
def import_annotations(project):
    project.import_task("named", [("ann", [POS]), ("bob", [POS]), ("cy", [NEG])])
    project.import_task("nameless", [(None, [POS]), (None, [POS]), (None, [NEG])])
    project.import_task("alone", [("ann", [POS])])


@case({("mood", "one"): {"pos": 1, "neg": 1}, ("mood", "two"): {"neg": 1}})
def annotate_from_predictions(project):
    one, two = project.task("one"), project.task("two")
    project.predict(one, POS)
    project.predict(two, NEG)
    project.act("predictions_to_annotations", one, two)
    project.annotate(one, "ann", NEG)


@case(
    {
        ("tags/sport", "one"): {"yes": 2, "no": 1},
        ("tags/money", "one"): {"yes": 1, "no": 2},
        ("stars", "one"): {"4": 2},
        ("age", "one"): {"30": 1},
        ("kind", "one"): {"Animal/Cat": 2, "Animal/Dog": 1},
        ("names", "one"): (3, []),
    },
    controls=FORM,
)
def answer_every_control(project):
    task = project.task("one")
    stars, age = answer("stars", "rating", 4), answer("age", "number", 30)
    cat, dog = (answer("kind", "taxonomy", [["Animal", name]]) for name in ("Cat", "Dog"))
    span = answer("names", "labels", ["PLACE"])
    span["value"] |= {"start": 0, "end": 3}
    first, second, third = (
        answer("why", "textarea", [text]) | {"value": {"text": [text]}}
        for text in ("it purrs a lot", "it has long whiskers", "it wags its tail")
    )
    project.annotate(task, "ann", answer("tags", "choices", ["sport", "money"]), stars, age, cat, span, first)
    project.annotate(task, "bob", answer("tags", "choices", ["sport"]), stars, cat, second)
    project.annotate(task, "cy", dog, third)


@case(
    {
        ("tags/red", "one"): {"yes": 2},
        ("tags/blue", "one"): {"yes": 1, "no": 1},
        ("tags/grey", "one"): {"no": 2},
        ("tags/red", "two"): {"no": 1},
        ("tags/big", "two"): {"yes": 1},
    },
    controls=DYNAMIC,
)
def take_options_from_the_task(project):
    one = project.task("one", options=[{"value": name} for name in ("red", "blue", "grey")])
    two = project.task("two", options=[{"value": "red"}, {"value": "Very large", "alias": "big"}])
    project.annotate(one, "ann", answer("tags", "choices", ["red", "blue"]))
    project.annotate(one, "bob", answer("tags", "choices", ["red"]))
    project.annotate(two, "ann", answer("tags", "choices", ["big"]))


@case({("mood", "one"): {"pos": 1, "neg": 1}}, live={("mood", "one"): {"neg": 1}})
def annotate_twice_and_delete_the_second(project):
    task = project.task("one")
    project.annotate(task, "bob", NEG)
    project.annotate(task, "ann", POS)
    project.server.call("DELETE", f"/api/annotations/{project.annotate(task, 'ann', NEG)}/")


@case({("mood", "one"): {"pos": 1, "neg": 1}})
def annotate_twice(project):
    task = project.task("one")
    project.annotate(task, "bob", POS)
    project.annotate(task, "ann", POS)
    project.annotate(task, "ann", NEG)


_STALE_DRAFT = {("mood", "one"): {"pos": 2, "neg": 1}}


@case({("mood", "one"): {"pos": 1, "neg": 1}}, live=_STALE_DRAFT, repaired=_STALE_DRAFT)
def convert_to_draft(project):
    task = project.task("one")
    project.annotate(task, "bob", NEG)
    project.annotate(task, "cy", POS)
    project.server.call("POST", f"/api/annotations/{project.annotate(task, 'ann', POS)}/convert-to-draft")


_STALE_TASK = {("mood", "one"): {"pos": 1}}


@case({}, live=_STALE_TASK, repaired=_STALE_TASK, flat=False)
def delete_all_tasks(project):
    project.annotate(project.task("one"), "ann", POS)
    project.server.call("DELETE", f"/api/projects/{project.id}/tasks/")


STORY = "😀 Ann left Oslo"


def span(start, end, name):
    region = answer("names", "labels", [name])
    region["value"] |= {"start": start, "end": end, "text": STORY[start:end]}
    return region | {"id": f"at{start}"}


@case(
    {("names", STORY): (3, [(2, 5, "PER"), (11, 15, "PLACE")]), ("names", "Nothing here"): (2, [])},
    controls=NAMES,
)
def mark_spans(project):
    story, empty, deleted = map(project.task, (STORY, "Nothing here", "Deleted"))
    ann, oslo = span(2, 5, "PER"), span(11, 15, "PLACE")
    project.annotate(empty, "ann")
    project.annotate(empty, "bob")
    project.annotate(empty, "cy", was_cancelled=True)
    project.annotate(story, "ann", ann, oslo)
    project.edit(project.annotate(story, "bob", span(6, 10, "PER")), ann, oslo)
    project.annotate(story, "cy", ann, span(11, 15, "PER"))
    project.annotate(deleted, "cy")
    project.server.call("DELETE", f"/api/tasks/{deleted}/")


def rectangle(x, name):
    value = {"x": x, "y": 10, "width": 25, "height": 50, "rotation": 0, "rectanglelabels": [name]}
    size = {"original_width": 400, "original_height": 200, "image_rotation": 0}
    return {"id": f"at{x}", "from_name": "things", "to_name": "image", "type": "rectanglelabels", "value": value} | size


@case(
    {("things", "street"): (2, [(44, 20, 144, 120, "car"), (240, 20, 340, 120, "bus")]), ("things", "field"): (1, [])},
    shown=IMAGE,
    controls=THINGS,
)
def draw_boxes(project):
    street, field = (project.task(name, image=f"/static/{name}.png") for name in ("street", "field"))
    project.annotate(street, "ann", rectangle(10, "car"), rectangle(60, "bus"))
    project.annotate(street, "bob", rectangle(12, "car"), rectangle(60, "bus"))
    project.server.call("DELETE", f"/api/annotations/{project.annotate(street, 'cy', rectangle(30, 'car'))}/")
    project.annotate(field, "ann")
