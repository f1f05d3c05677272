"""Raw tables to derived ones, and the runner of the steps that do it."""
