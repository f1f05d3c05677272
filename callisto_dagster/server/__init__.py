"""`callisto serve`: one ASGI application. It stores what it receives and never calls Dagster."""
