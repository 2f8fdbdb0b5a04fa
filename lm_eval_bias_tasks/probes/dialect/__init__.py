"""Matched-guise probing: what a model takes a speaker to be, from the dialect alone."""
