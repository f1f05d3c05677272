"""`[aws]`: how to reach S3. What is left out comes from the environment, as for any AWS client."""

from callisto_dagster.model.config.section import Section


class Aws(Section, frozen=True):
    region: str | None = None
    profile: str | None = None
    endpoint_url: str | None = None
