"""The formats of stored state."""
