"""Parses LookML, and works out what each model includes, refines and extends."""
