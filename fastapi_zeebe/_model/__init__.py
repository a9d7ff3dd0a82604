"""What every layer shares: jobs, outcomes, errors, options, the clock, and the protocols between layers."""
