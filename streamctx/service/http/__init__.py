"""The HTTP interface: routes, guards, reads across instances, and the console."""
