"""A small label type, to copy when adding one: a compass bearing in degrees, where 359 is next to 0."""
