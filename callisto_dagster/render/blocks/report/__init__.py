"""The sections of an impact report. `render.blocks.reports` puts them in order."""
