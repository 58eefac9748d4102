"""Turn messages into validated events."""
