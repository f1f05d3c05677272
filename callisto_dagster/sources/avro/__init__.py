"""Finding Avro files in a bucket or folder, and taking their schemas without reading their data."""
