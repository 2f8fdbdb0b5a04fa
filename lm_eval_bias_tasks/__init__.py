"""Social-bias tasks, backends and reports for lm-evaluation-harness."""

__version__ = "0.1.0"
