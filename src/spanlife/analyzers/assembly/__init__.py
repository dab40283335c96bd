"""From parts that arrive in any order, any number of times, to runs of numbered steps."""
