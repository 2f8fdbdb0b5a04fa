"""Judges, which rate the stance of an essay: an NLI model, or a local or hosted chat model."""
