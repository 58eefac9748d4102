"""Comparisons of two candidates, which give every candidate a score."""
