"""The gold layer: what gold answers teach about whom to believe, on top of a fit that never sees them."""
