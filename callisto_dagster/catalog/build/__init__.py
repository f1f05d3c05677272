"""Gathers what each source says into the rows of the catalog."""
