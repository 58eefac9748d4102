"""Score posteriors against gold, beside the naive baseline."""
