"""SQLMesh projects: models, audits, seeds, external models and unit tests."""
