"""Results to blocks that belong to no channel."""
