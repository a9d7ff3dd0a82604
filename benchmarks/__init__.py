"""Speed and memory, beside the other Python clients: `python -m benchmarks --help`."""
