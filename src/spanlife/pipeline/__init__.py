"""The drivers, which connect the collector, the stream, the analyzers and the sinks, and their configuration."""
