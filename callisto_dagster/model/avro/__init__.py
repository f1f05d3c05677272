"""Avro schemas: their types, their fields as columns, and what differs between two versions."""
