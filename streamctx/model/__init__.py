"""The models: maths on arrays, with no I/O and no clock."""
