"""Read any records by paths: those that a known format declares, or that the user gives."""
