"""Measures what a project relies on: assignments, rates, and the notice of an annotator's drift."""
