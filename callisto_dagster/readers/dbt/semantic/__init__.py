"""The semantic layer: semantic models, metrics and saved queries, each lowered to SQL as a consumer."""
