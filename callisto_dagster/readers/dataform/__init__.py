"""Dataform projects: SQLX files, the JavaScript API and `actions.yaml`."""
