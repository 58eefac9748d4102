"""The page that `streamctx report` writes. It has no script, and loads nothing."""
