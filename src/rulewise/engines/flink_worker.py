"""What runs in a Flink task for the length of a fit: it holds its share of the blocks and answers each round.

The mailbox holds "parts-W" for worker W, the layouts by key, "query-N" for the current round, "answer-N-W", and
the beats "pulse" of the driver and "pulse-W". A worker that Flink restarts finds all that it needs there.
"""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from rulewise import threads
from rulewise.engines.mailbox import BEAT_SECONDS, Listener, Mailbox, beating, polling
from rulewise.engines.streamed import StreamedEngine
from rulewise.errors import RulewiseError
from rulewise.progress import Progress

ORPHANED_SECONDS = 600  # without a pulse; a driver that was killed must not hold the cluster's slots for ever


@dataclass(frozen=True)
class Query:
    """`layout` is a key, or empty for the raw rows."""

    function: Callable[[Any], Any]
    layout: str = ""


@dataclass(frozen=True)
class Answer:
    total: Any = None
    problem: str | None = None


def serve(mailbox: Mailbox, worker: int) -> None:
    """Answer until the driver takes the mailbox away."""
    setup = mailbox.get(f"parts-{worker}")
    if setup is None:
        raise RulewiseError(
            f"a Flink task manager cannot see {mailbox.folder}; set exchange to a folder or URI that all hosts share"
        )
    layout = cache(mailbox.get)
    parts, names, limits = setup
    engine = StreamedEngine(parts, names, limits, Progress(False))
    with threads.limit(1), engine, beating(mailbox, f"pulse-{worker}"):  # a slot is one core's worth
        done = 0
        while number := _next_round(mailbox, done):
            try:
                if (query := mailbox.get(f"query-{number}")) is None:  # answered before a restart, and now over
                    done = number
                    continue
                function, key = query.function, query.layout
                answer = Answer(engine.run(function, layout(key)) if key else engine.read(function))
            except Exception:
                answer = Answer(problem=traceback.format_exc(chain=False))
            if "pulse" not in mailbox.names():
                return
            mailbox.put(f"answer-{number}-{worker}", answer)
            done = number


def _next_round(mailbox: Mailbox, done: int) -> int:
    """The number of a round after `done`, or 0 once the fit is over."""
    driver = Listener(mailbox, "pulse")
    for waited in polling():
        names = mailbox.names()
        if "pulse" not in names:
            break
        latest = max((int(name[6:]) for name in names if name.startswith("query-")), default=0)
        if latest > done:
            return latest
        if waited > BEAT_SECONDS and driver.silence() > ORPHANED_SECONDS:
            break
    return 0
