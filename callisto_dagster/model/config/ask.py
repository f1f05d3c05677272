"""`[ask]`: the language model that takes free-form questions. With none, no question leaves the machine."""

from urllib.parse import urlsplit

from callisto_dagster.model.config.section import Section

_PROVIDERS = ("openai", "anthropic")


class Ask(Section, frozen=True):
    # `openai:NAME` or `anthropic:NAME`; with `base_url`, a bare name will do.
    model: str | None = None
    # A server of your own, or a gateway.
    base_url: str | None = None
    # The variable that holds the key. By default the provider's own, which `base_url` never gets.
    api_key_env: str | None = None
    # How many requests, and how long, the model has for one question.
    max_steps: int = 6
    timeout_seconds: float = 60

    def __post_init__(self) -> None:
        if self.base_url is not None and urlsplit(self.base_url).scheme not in ("http", "https"):
            raise ValueError("`base_url` must start with https:// or http://")
        if self.base_url and not self.model:
            raise ValueError("`base_url` needs `model`, the name that the server knows the model by")
        if self.model and not (self.base_url or self.model.partition(":")[0] in _PROVIDERS):
            raise ValueError("`model` must start with `openai:` or `anthropic:`, unless `base_url` is set")
        if self.max_steps < 2:
            raise ValueError("`max_steps` must be at least 2: one to call a tool, and one to answer")
        if self.timeout_seconds <= 0:
            raise ValueError("`timeout_seconds` must be above 0")

    @property
    def provider_and_name(self) -> tuple[str, str]:
        """A local model's own name may hold a colon, as in `qwen3:8b`."""
        provider, _, name = (self.model or "").partition(":")
        return (provider, name) if provider in _PROVIDERS else ("openai", self.model or "")
