"""Poll, lease, run, decide, report, drain. Nothing here knows of FastAPI, or of one engine."""
