"""DAGs that are written in YAML, as for dag-factory, gusty, Kestra and Argo, and the SQL that they run."""
