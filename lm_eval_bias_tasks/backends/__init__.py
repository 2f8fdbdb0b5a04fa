"""Harness backends: hf-masked, hf-prefix and openai-audit. Each is imported only when it is used."""
