"""Helpers that load, ask or describe a model. Those that lm-eval knows by name are in `backends`."""
