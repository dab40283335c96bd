"""What is known across runs: counts, windows, fits and alerts. One owner holds it all."""
