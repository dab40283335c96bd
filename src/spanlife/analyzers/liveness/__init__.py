"""Liveness contracts: whether an agent's output exists, is fresh, has something in it, and moves on."""
