"""A bounded store of exported graphs and engines, safe to share between processes.

Reproducers that 0.1.0 wrote for plug-in runtimes import `default_cache` from here.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .storage.files import write_file

LIMIT_BYTES = 2 * 2**30
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Cache:
    """Each entry is one file that starts with its own checksum, so damage reads as a miss."""

    folder: Path

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return data if hashlib.sha256(data).digest() == digest else None

    def put(self, key: str, data: bytes) -> None:
        # A read-only or full cache makes runs slower, not wrong.
        with suppress(OSError):
            write_file(self._path(key), hashlib.sha256(data).digest() + data)

    def entries(self) -> list[tuple[str, os.stat_result]]:
        found = []
        with suppress(OSError), os.scandir(self.folder) as files:
            for file in files:
                if file.name.endswith(".attncheck"):
                    with suppress(OSError):
                        found.append((file.path, file.stat()))
        return found

    def trim(self, limit: int = LIMIT_BYTES) -> None:
        """Delete the oldest entries past the limit. Other files in the folder are left alone."""
        size = 0
        for path, status in sorted(self.entries(), key=lambda entry: -entry[1].st_mtime):
            size += status.st_size
            if size > limit:
                with suppress(OSError):
                    Path(path).unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.attncheck"


def default_cache() -> Cache:
    if folder := os.environ.get("ATTNCHECK_CACHE"):
        return Cache(Path(folder).expanduser().absolute())
    from platformdirs import user_cache_path

    return Cache(user_cache_path("attncheck"))
