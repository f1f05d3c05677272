"""The steps of a refresh. Each module here offers one, as `STEP`; their order follows from their tables."""
