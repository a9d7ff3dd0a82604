"""Handlers against models: the catalogue, the check, element templates and the scaffold."""
