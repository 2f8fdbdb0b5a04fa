"""Probes that others wrote against e0c92e8. If one stops working, mend the package and not these files."""
