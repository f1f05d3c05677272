"""Lists, configures and names the nodes of a dbt project, each on demand."""
