"""The warehouse as a dbt template sees it while it compiles: queries whose results are placeholders."""
