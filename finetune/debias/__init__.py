"""Training on a corpus: the mitigations that papers compare with, ours, and a next-sentence head."""
