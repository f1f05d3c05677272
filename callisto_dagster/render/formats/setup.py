"""What `callisto init` prints."""

import json

from rich.console import Group, RenderableType

from callisto_dagster.model.admin import Setup
from callisto_dagster.render.formats.terminal import plain


def setup_text(setup: Setup) -> RenderableType:
    sections = {
        "Snowflake: metadata only, no SELECT on data": setup.snowflake_grants,
        "AWS: add kms:Decrypt if objects are encrypted with KMS": json.dumps(setup.iam_policy, indent=2),
        "GitHub: a fine-grained token or an App": "\n".join(map(": ".join, setup.github_permissions.items())),
    }
    done = f"Wrote {setup.file}." if setup.written else f"{setup.file} exists, and is left as it is."
    parts: list[RenderableType] = [plain(done)]
    for title, text in sections.items():
        parts += [plain(f"\n{title}\n", "bold"), plain(text)]
    return Group(
        *parts, plain(f"\nNext: fill in {setup.file}, run `callisto doctor`, then `callisto refresh`.")
    )
