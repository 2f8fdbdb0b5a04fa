"""The engine that judges. It turns any probe's `Scores` into findings, judgements of a change, and a ranking.

Every output only displays what is decided here. docs/statistics.md explains the rules.
"""
