"""Spans, metrics and log fields. None of them ever holds a variable's value or a credential."""
