"""From paths to JSON documents, whatever the compression, encoding and layout."""
