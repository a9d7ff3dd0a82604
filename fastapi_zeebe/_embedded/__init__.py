"""An in-memory Camunda 8 engine for development and tests. It shares no code with the client."""
