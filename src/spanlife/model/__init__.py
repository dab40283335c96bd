"""The data that passes between stages. This package imports nothing else of spanlife.

Structs marked `array_like` are stored by position: add fields at the end, with a default, and never reorder them.
"""
