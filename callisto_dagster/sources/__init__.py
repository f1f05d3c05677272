"""Everything that talks to the outside: event files, Snowflake, S3, git, GitHub."""
