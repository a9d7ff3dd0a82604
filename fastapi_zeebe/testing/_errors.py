"""What the harness raises."""


class HarnessError(AssertionError):
    """The test asks for something that is not there, or cannot be done. The message says what is."""


class NeverIdle(HarnessError):
    """A call of the harness has outlasted its `timeout`. The message says what still runs, and where."""
