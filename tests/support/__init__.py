"""Invented items, scripted models and servers, and tiny checkpoints for the tests."""
