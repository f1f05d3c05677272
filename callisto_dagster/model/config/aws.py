"""`[aws]`: how to reach S3. What is left out comes from the environment, as for any AWS client."""

from callisto_dagster.model.config.section import Section


class Aws(Section, frozen=True):
    region: str | None = None
    profile: str | None = None
    endpoint_url: str | None = None

    @property
    def settings(self) -> dict[str, str]:
        """What is set, under the names of the variables that it overrides."""
        named = {
            "AWS_REGION": self.region,
            "AWS_PROFILE": self.profile,
            "AWS_ENDPOINT_URL": self.endpoint_url,
        }
        return {name: value for name, value in named.items() if value}
