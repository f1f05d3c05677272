"""Questions in words: the registry as tools, offered by `ask`, Slack and MCP."""
