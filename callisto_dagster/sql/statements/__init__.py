"""Binds DDL and DML."""
