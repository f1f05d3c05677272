"""The things that write tables: models, scripts, seeds, production jobs and Avro schemas."""
