import re

from streamctx.core.label_types import LABEL_TYPES

from streamctx.labeltypes import folder_of
from tests.support.command import request


def test_each_label_types_view_is_served_and_listed_without_a_token(serve):
    url = serve(token="s3cret")
    index = request(url, "/page/types.js")
    assert index.headers.get_content_type() == "text/javascript"
    imported = dict(re.findall(r'import \* as (\w+) from "\./(.+)";', index.text))
    exported = dict(re.findall(r'"(\w+)": (\w+)', index.text.partition("export default")[2]))
    assert list(exported) == list(LABEL_TYPES)
    for name, view in exported.items():
        reply = request(url, f"/page/{imported[view]}")
        assert reply.headers.get_content_type() == "text/javascript"
        assert reply.text == (folder_of(name) / "console.js").read_text(encoding="utf-8")
