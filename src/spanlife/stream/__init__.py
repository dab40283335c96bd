"""The durable log between the collector and the analyzers, and the state that is committed with it."""
