"""For agents that a scheduler starts afresh each time, with no server. Nothing here may import anything heavy."""
