"""What holds jobs back: pauses, rate limits, circuit breakers and `serialize_by`."""
