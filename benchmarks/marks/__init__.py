"""Spans and boxes: accuracy on public data, and speed beside the peers."""
