"""Other files of the kinds that users bring."""
