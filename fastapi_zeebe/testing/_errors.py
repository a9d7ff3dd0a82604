"""What the harness raises."""


class HarnessError(AssertionError):
    """An error in how a test uses the harness: it names something that is not there, or cannot be done."""


class NeverIdle(HarnessError):
    """An error for a call of the harness that outlasts its `timeout`. It says what still runs, and where."""


class ModelWarning(UserWarning):
    """A warning that a test depends on something which a cluster may do otherwise, such as the order of conditions."""
