"""Choose what annotators should label next."""
