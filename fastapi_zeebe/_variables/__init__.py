"""Converting between Python values and the engine's variables."""
