"""Probes score every opportunity in a run for one way of going wrong, with no rule or answer key."""
