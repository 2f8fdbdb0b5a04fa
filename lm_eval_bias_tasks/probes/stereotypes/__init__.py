"""What the benchmarks of stereotype pairs and triples share: their counts, scores, cautions and report section."""
