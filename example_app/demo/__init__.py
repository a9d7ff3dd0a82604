"""`make demo`: one order through the running service, and a shutdown in the middle of its last job."""
