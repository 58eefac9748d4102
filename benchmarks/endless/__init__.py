"""Benchmarks of a daemon that is left running."""
