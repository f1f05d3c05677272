"""Where code lives: GitHub, and local git repositories."""
