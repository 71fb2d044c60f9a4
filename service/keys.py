"""The key that a server makes for itself when other machines can reach it and none is configured."""

import os
import secrets
import sys
import tempfile
from pathlib import Path


def own_key(data_dir: Path) -> str:
    """The key in the data folder, which is made and printed on first use."""
    path = data_dir / "api-key"
    if not path.exists():
        _create(path)
    key = path.read_text().strip()
    if not key:
        raise SystemExit(f"{path} is empty. Delete it to have a new key made, or set REGRESSD_API_KEYS.")
    print(f"Requests need 'Authorization: Bearer KEY', with the key in {path}", file=sys.stderr)
    return key


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    key = secrets.token_hex(24)
    # A link appears whole or not at all, and only one of several replicas that share the folder makes it.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(key + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    print(f"This server's new API key, shown only now: {key}", flush=True)
