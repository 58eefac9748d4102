"""Machinery for families whose model is a hierarchy of items, pairs, contexts and annotators."""
