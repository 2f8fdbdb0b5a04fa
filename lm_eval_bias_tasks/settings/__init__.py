"""What users set: the options of tasks, and their YAML and JSON files."""
