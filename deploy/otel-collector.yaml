# Add the exporter to the pipelines that you have. Put it before any sampling: a run with spans missing is misjudged.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

exporters:
  otlp_http/spanlife:  # otlphttp in older Collectors
    endpoint: http://spanlife:4318
    # headers: {Authorization: "Bearer ${env:SPANLIFE_TOKEN}"}
    # Keep the pauses between retries well under spanlife's grace, or the rest of a run arrives after it has closed.
    retry_on_failure: {initial_interval: 1s, max_interval: 5s, max_elapsed_time: 10m}

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_http/spanlife]}
    logs: {receivers: [otlp], exporters: [otlp_http/spanlife]}
