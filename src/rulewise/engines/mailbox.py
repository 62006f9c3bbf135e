"""Messages between processes through a folder that all of them can reach."""

import hmac
import pickle
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import Any

from pyarrow import fs

BEAT_SECONDS = 1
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


@contextmanager
def beating(mailbox: Mailbox, name: str) -> Iterator[None]:
    """Keep changing a message, to show that this process lives. At the end it is taken away."""
    over = Event()

    def beat() -> None:
        while not over.wait(BEAT_SECONDS):
            with suppress(OSError):
                mailbox.put(name, time.time())

    mailbox.put(name, time.time())
    thread = Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        with suppress(OSError):
            mailbox.discard(name)


class Listener:
    """Times another process's beats by this one's clock, as the hosts' clocks may differ."""

    def __init__(self, mailbox: Mailbox, name: str) -> None:
        self._mailbox, self._name = mailbox, name
        self._beat: float | None = None
        self._heard = time.monotonic()

    def silence(self) -> float:
        """The seconds since a new beat was found."""
        if (beat := self._mailbox.get(self._name)) not in (None, self._beat):
            self._beat, self._heard = beat, time.monotonic()
        return time.monotonic() - self._heard


def polling() -> Iterator[float]:
    """Gives the seconds waited so far, without end, pausing a twentieth of them: little delay and little load."""
    start = time.monotonic()
    while True:
        yield (waited := time.monotonic() - start)
        time.sleep(min(max(waited / 20, 0.0005), 0.2))
