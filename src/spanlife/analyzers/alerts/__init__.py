"""Alerts. Monitors say which conditions hold, and one state machine decides what is announced."""
