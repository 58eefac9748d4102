"""Label Studio against the daemon: live with `make label-studio`, and replayed from recordings in the tests."""
