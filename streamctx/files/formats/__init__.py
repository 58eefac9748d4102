"""Turn a file's bytes into a table of rows."""
