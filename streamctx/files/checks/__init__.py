"""Check what was read from files, for limits and for values that are unlikely to be meant."""
