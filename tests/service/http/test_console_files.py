import re

from streamctx.core.label_types import LABEL_TYPES
from streamctx.service.http import app
from tests.support.command import request


def test_each_label_types_view_is_served_and_listed_without_a_token(serve, tmp_path, monkeypatch):
    without_view, *with_view = LABEL_TYPES
    for name in with_view:
        (tmp_path / name).mkdir()
        (tmp_path / name / "console.js").write_text(f"// {name}")
    monkeypatch.setattr(app, "folder_of", tmp_path.joinpath)
    url = serve(token="s3cret")
    index = request(url, "/page/types.js")
    assert index.headers.get_content_type() == "text/javascript"
    imported = dict(re.findall(r'import \* as (\w+) from "\./(.+)";', index.text))
    exported = dict(re.findall(r'"(\w+)": (\w+)', index.text.partition("export default")[2]))
    assert list(exported) == with_view
    assert request(url, f"/page/types/{without_view}.js", headers={"Authorization": "Bearer s3cret"}).status == 404
    for name, view in exported.items():
        reply = request(url, f"/page/{imported[view]}")
        assert reply.headers.get_content_type() == "text/javascript"
        assert reply.text == f"// {name}"
