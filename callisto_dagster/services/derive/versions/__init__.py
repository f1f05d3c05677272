"""From folded runs to executions, versions and variants."""
