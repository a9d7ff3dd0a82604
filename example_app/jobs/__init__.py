"""The handlers of the order process."""
