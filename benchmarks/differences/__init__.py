"""Differences between systems, and rates by tag."""
