"""Each engine's wire format."""
