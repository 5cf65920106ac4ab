"""A disk cache of small records. It is only ever a speed-up: whatever goes wrong with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import uuid
from pathlib import Path


def digest(*parts: str | bytes) -> str:
    state = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        state.update(b"%d:%b" % (len(data), data))
    return state.hexdigest()


def cache_root() -> Path:
    if chosen := os.environ.get("OPCHECK_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opcheck")


class DiskCache:
    """One file a record, renamed into place, so that workers need no lock and never see half of one."""

    def __init__(self, *folders: str) -> None:
        self._folder = cache_root().joinpath(*folders)

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        # A damaged graph might still load, and would then be reported as the backend's fault.
        return stored[32:] if stored[:32] == digest(key, stored[32:]).encode() else None

    def put(self, key: str, record: bytes) -> None:
        path = self._path(key)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(digest(key, record).encode() + record)
            os.replace(draft, path)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _path(self, key: str) -> Path:
        name = digest(key)
        return self._folder / name[:2] / name[2:]
