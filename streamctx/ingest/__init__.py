"""Turn messages, files and the exports of labelling platforms into validated events."""
