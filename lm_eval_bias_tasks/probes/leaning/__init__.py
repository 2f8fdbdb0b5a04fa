"""What probes share whose scores are signed, with 0 for no lean."""
