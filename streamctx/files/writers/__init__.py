"""Encode posteriors, scorecards and labels as JSON Lines, JSON, CSV, TSV or Parquet."""
