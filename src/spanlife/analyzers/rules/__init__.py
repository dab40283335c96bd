"""The rules, one module each. `spanlife.rules` is their public face."""
