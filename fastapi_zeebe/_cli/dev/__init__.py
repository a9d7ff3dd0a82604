"""`fastapi-zeebe dev`: the engine and its page in one process, and the app in another, which is replaced at each edit.

`supervisor` joins the parts in the engine's process. `child` is all that runs in the app's, and the two exchange
`messages` through a pipe.
"""
