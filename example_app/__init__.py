"""An order service: see `main.py` first."""
