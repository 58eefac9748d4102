"""Transcriptions and short answers, which give every item a consensus text."""
