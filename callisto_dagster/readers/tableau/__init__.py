"""Reads Tableau's workbooks and data sources. Each worksheet and calculated field becomes a SELECT."""
