"""Messages between processes through a folder that all of them can reach."""

import hmac
import pickle
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyarrow import fs

_SEAL = 32


@dataclass(frozen=True)
class Mailbox:
    """Messages are pickles, so each is signed with a key that never enters the folder and is checked before use."""

    system: fs.FileSystem
    folder: str
    key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    def put(self, name: str, message: Any) -> None:
        import cloudpickle

        body, scratch = cloudpickle.dumps(message), f"{self.folder}/.{secrets.token_hex(8)}"
        with self.system.open_output_stream(scratch, compression=None) as stream:
            stream.write(self._seal(name, body))
            stream.write(body)
        self.system.move(scratch, f"{self.folder}/{name}")

    def get(self, name: str) -> Any:
        """The message of this name, or None if there is none with a true seal."""
        try:
            with self.system.open_input_stream(f"{self.folder}/{name}", compression=None) as stream:
                seal, body = stream.read(_SEAL), stream.read()
        except FileNotFoundError:
            return None
        return pickle.loads(body) if hmac.compare_digest(seal, self._seal(name, body)) else None

    def names(self) -> set[str]:
        return {
            info.base_name for info in self.system.get_file_info(fs.FileSelector(self.folder, allow_not_found=True))
        }

    def discard(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.system.delete_file(f"{self.folder}/{name}")

    def _seal(self, name: str, body: bytes) -> bytes:
        return hmac.digest(self.key, name.encode() + b"/" + body, "sha256")


def polling() -> Iterator[float]:
    """Gives the seconds waited so far, without end, pausing a twentieth of them: little delay and little load."""
    start = time.monotonic()
    while True:
        yield (waited := time.monotonic() - start)
        time.sleep(min(max(waited / 20, 0.0005), 0.2))
