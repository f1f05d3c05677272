"""Loopback stand-ins for the services that Callisto talks to."""
