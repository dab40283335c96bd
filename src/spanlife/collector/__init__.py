"""Turns whatever was sent or logged into the records of `spanlife.model.records`."""
