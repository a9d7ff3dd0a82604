"""The engine's limits. docs/reference/engine.md lists each with what happens beyond it."""

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_STEPS_IN_SCOPE = 10_000
MAX_SECONDS_IN_LOOP = 5
MAX_STEPS = 250_000
MAX_CALL_DEPTH = 1_000
MAX_TIMERS_PER_ADVANCE = 100_000
MAX_BUSINESS_ID = 256
MAX_ERROR_MESSAGE = 10_000
MAX_VARIABLE_NAME = 32_768
FINISHED_INSTANCES_KEPT = 20_000
LAST_MILLISECOND = 253_402_214_400_000
"""A day before the end of the year 9999, so that it is a date in every time zone."""
