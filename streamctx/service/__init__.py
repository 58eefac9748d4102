"""The daemon: its loop, its metrics and its HTTP interface."""
