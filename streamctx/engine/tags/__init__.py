"""Rates by tag, and differences between two values of a tag."""
