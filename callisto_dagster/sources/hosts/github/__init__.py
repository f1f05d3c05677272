"""GitHub, through PyGithub. All requests use `api.Api`, which refuses all writes but comments."""
