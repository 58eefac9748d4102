"""An id names labels within its context, or within its `id_scope`."""

from streamctx import Aggregator
from tests.projects.support import table
from tests.support import wait_until
from tests.support.engines import label


def numbered(context, **more):
    return [label(f"i{number}", "ann", "yes", context, id=number, **more) for number in range(2)]


def standing(project):
    return [row[:2] for row in table(project.labels())]


def test_two_projects_may_number_their_labels_alike(project):
    project.write(*numbered("c"))
    project.write(*numbered("d"))
    assert standing(project) == [("c", "i0"), ("c", "i1"), ("d", "i0"), ("d", "i1")]


def test_a_newer_version_and_a_retraction_stay_in_their_context(project):
    project.write(*numbered("c"), *numbered("d"))
    project.write(label("moved", "ann", "no", "c", id=0), {"op": "retract", "context": "d", "id": 1})
    assert standing(project) == [("c", "i1"), ("c", "moved"), ("d", "i0")]


def test_a_scope_shares_ids_across_contexts(project):
    project.write(*numbered("c", id_scope="form"), *numbered("d", id_scope="form"), *numbered("form"))
    project.write(label("i0", "ann", "no", "c", id=0, id_scope="form"), {"op": "retract", "id": 1, "id_scope": "form"})
    assert standing(project) == [("c", "i0"), ("form", "i0"), ("form", "i1")]


def test_a_retraction_by_id_alone_reaches_everywhere_and_for_good(project):
    project.write(*numbered("c"), *numbered("d", id_scope="form"))
    project.write({"op": "retract", "id": 0})
    project.write(*numbered("later"))
    assert standing(project) == [("c", "i1"), ("d", "i1"), ("later", "i1")]


def test_a_deleted_context_can_use_its_ids_again(project):
    project.write(*numbered("c"), {"op": "retract", "context": "c", "id": 0})
    project.delete_context("c")
    project.write(*numbered("c", time=5))
    assert standing(project) == [("c", "i0"), ("c", "i1")]


def test_an_export_keeps_the_reach_of_ids(project):
    project.write(*numbered("c", id_scope="form"), *numbered("d", id_scope="form"), *numbered("e"))
    copy = Aggregator()
    copy.update_many(project.export())
    copy.retract(id=0, id_scope="form")
    copy.retract(id=1, context="e")
    assert standing(copy) == [("c", "i1"), ("d", "i1"), ("e", "i0")]
    copy.retract(id=1)
    assert standing(copy) == [("e", "i0")]


def test_ids_keep_their_reach_across_instances(clients):
    first, second = clients
    first.send([*numbered("c"), label("form", "ann", "yes", "c", id=0, id_scope="form")])
    second.send([*numbered("d"), label("form", "ann", "yes", "d", id=0, id_scope="form")])
    first.send({"op": "retract", "id": 1})
    wait_until(lambda: standing(second) == [("c", "i0"), ("d", "form"), ("d", "i0")], "each id to reach its scope")
