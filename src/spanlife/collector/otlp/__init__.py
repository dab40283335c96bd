"""OTLP: decoding its two encodings, and receiving it over HTTP and gRPC."""
