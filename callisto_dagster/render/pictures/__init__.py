"""Graphs and charts, as SVG and Mermaid."""
