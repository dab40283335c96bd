"""Benchmarks: an agent works on simulated systems, and its runs go through the same analyzers as any log."""
