"""Scenarios: a user's own prompts and cases, asked once for each group."""
