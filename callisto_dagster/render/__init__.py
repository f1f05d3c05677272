"""Results to Markdown, terminal text and SVG."""
