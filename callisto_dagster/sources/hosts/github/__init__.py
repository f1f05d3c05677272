"""GitHub, through PyGithub. Every request passes `api.Api`, which allows no write but to our comment."""
