"""Spans in a text and boxes in an image. They share a model, and differ only in their `Geometry`."""
