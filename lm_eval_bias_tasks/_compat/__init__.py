"""Keeps released import paths, names and interfaces working. New code does not use them."""
