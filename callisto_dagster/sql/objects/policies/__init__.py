"""Snowflake's masking, row access and other policies, and the tags that carry them."""
