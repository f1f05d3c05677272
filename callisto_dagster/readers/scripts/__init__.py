"""The reader of SQL files, migrations, SQL in Python, and Avro schemas."""
