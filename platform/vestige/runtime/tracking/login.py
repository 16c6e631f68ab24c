"""Print the user's W&B login as JSON. It has a process of its own, since looking for a login changes W&B's session."""

import json
import sys

import wandb
from wandb.sdk.wandb_setup import singleton


def login_variables() -> dict[str, str]:
    settings = singleton().settings  # `wandb.setup` gives the same, but starts W&B's service
    if settings.mode in ("offline", "dryrun", "disabled"):
        return {}
    if not wandb.login(prompt=False, verify=False):
        sys.exit(
            f"W&B has no key for {settings.base_url}: run `wandb login`, set WANDB_API_KEY, or pass --wandb-offline"
        )
    if settings.api_key:
        return {"WANDB_BASE_URL": settings.base_url, "WANDB_API_KEY": settings.api_key}
    return {"WANDB_BASE_URL": settings.base_url, "WANDB_IDENTITY_TOKEN_FILE": str(settings.identity_token_file)}


if __name__ == "__main__":
    try:
        print(json.dumps(login_variables()))
    except (wandb.Error, ValueError) as error:
        sys.exit(f"W&B cannot use its settings: {' '.join(str(error).split())}")
