"""Searches and reads by key, which a cluster answers from its secondary storage.

A `View` says which columns a kind of record has. A `Table` holds a view's rows: the engine's own records, or delayed
copies of them. `Searches` filters, sorts and pages a table.
"""
