"""What every layer shares: jobs, outcomes, errors, options, settings, and the protocols between the layers."""
