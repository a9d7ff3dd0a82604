"""From a function's signature to a call: parameters, dependencies and results."""
