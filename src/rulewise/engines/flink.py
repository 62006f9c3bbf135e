"""Fitting on Apache Flink.

Starting a job takes many seconds, so a fit is one job, whose tasks keep their blocks and take each round's query
from a mailbox. Flink places the tasks, watches them and restarts them.
"""

import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Event, Thread
from typing import Any

from pyarrow import fs

from rulewise import threads
from rulewise.engines.base import Engine, T, add
from rulewise.engines.block import Layout
from rulewise.engines.clusters import job_error
from rulewise.engines.flink_job import Job, environment, flink_errors, free_slots, submitted
from rulewise.engines.flink_worker import Query, serve
from rulewise.engines.locations import first_line, locate
from rulewise.engines.mailbox import Mailbox, polling
from rulewise.engines.parts import RowSource, share_out
from rulewise.engines.sources import LocalScan
from rulewise.engines.streamed import Limits
from rulewise.errors import RulewiseError
from rulewise.files import PathLike
from rulewise.progress import Progress

PULSE_SECONDS = 10
CHECK_SECONDS = 1


class FlinkScan(LocalScan):
    def __init__(
        self,
        source: RowSource,
        limits: Limits,
        cluster: str | None = None,
        config: Mapping[str, Any] | None = None,
        workers: int | None = None,
        exchange: PathLike | None = None,
        timeout: float = 180,
    ) -> None:
        super().__init__(source, limits)
        self._cluster, self._config, self._workers = cluster, config or {}, workers
        self._exchange, self._timeout = exchange, timeout

    @contextmanager
    def open(self, names: list[str], progress: Progress) -> Iterator[Engine]:
        parts = self._source.rows().parts
        slots = None if self._cluster is None else free_slots(self._cluster)
        with flink_errors():
            env = environment(self._cluster, self._config)
            # A cluster with no slot now may start task managers on demand, as on YARN and Kubernetes.
            usual = env.get_parallelism() if submitted() or slots == 0 else threads.available()
        n = max(1, self._workers or slots or usual)
        shares = [share for share in share_out(parts, n) if share] or [[]]
        with ExitStack() as stack:
            mailbox = stack.enter_context(_mailbox(self._exchange))
            with _exchanging(mailbox):
                for worker, share in enumerate(shares):
                    mailbox.put(f"parts-{worker}", (share, names, self.limits))
            stop_pulse = _pulse(mailbox)
            stack.callback(stop_pulse)
            with flink_errors():
                job = Job(env, partial(serve, mailbox), len(shares))
            patience = 0
            try:
                engine = FlinkEngine(job, mailbox, len(shares), self._timeout, progress)
                yield engine
                patience = 20
            finally:
                stop_pulse()
                job.end(patience)


class FlinkEngine(Engine):
    def __init__(self, job: Job, mailbox: Mailbox, n_workers: int, timeout: float, progress: Progress) -> None:
        self._job, self._mailbox, self._n_workers = job, mailbox, n_workers
        self._timeout, self._progress = timeout, progress
        self._number = 0
        self._layouts: set[str] = set()
        with _exchanging(mailbox):
            for _ in self._collect("ready", starting=True):
                pass

    def read(self, query: Callable[[Any], T]) -> T | None:
        return self._round(Query(query))

    def run(self, query: Callable[[Any], T], layout: Layout) -> T:
        if layout.key not in self._layouts:
            with _exchanging(self._mailbox):
                self._mailbox.put(layout.key, layout)
            self._layouts.add(layout.key)
        return self._round(Query(query, layout.key))

    def _round(self, query: Query) -> Any:
        self._number += 1
        self._progress.restart(self._n_workers)
        total = None
        with _exchanging(self._mailbox):
            self._mailbox.put(f"query-{self._number}", query)
            for answer in self._collect(f"answer-{self._number}"):
                if answer.problem:
                    raise job_error("Flink", answer.problem)
                total = add(total, answer.total)
                self._progress.advance()
            self._mailbox.discard(f"query-{self._number}")
        return total

    def _collect(self, kind: str, starting: bool = False) -> Iterator[Any]:
        """One message from each worker. A round may take any time, but only while the job is running."""
        waiting, checked, healthy = {f"{kind}-{worker}" for worker in range(self._n_workers)}, 0.0, 0.0
        for waited in polling():
            for name in waiting & self._mailbox.names():
                if (message := self._mailbox.get(name)) is None:
                    raise RulewiseError(f"the message {name} in {self._mailbox.folder} was altered or removed")
                waiting.remove(name)
                self._mailbox.discard(name)
                yield message
            if not waiting:
                return
            if waited - checked > CHECK_SECONDS:
                checked = waited
                healthy = waited if self._job.check() and not starting else healthy
                if waited - healthy > self._timeout:
                    what = "start" if starting else "come back after a failure"
                    raise RulewiseError(
                        f"{len(waiting)} of {self._n_workers} Flink workers did not {what} within {self._timeout:g} s; "
                        "check the cluster's free slots, lower workers, or raise timeout"
                    )


@contextmanager
def _exchanging(mailbox: Mailbox) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RulewiseError(f"cannot use the exchange folder {mailbox.folder}: {first_line(error)}") from error


@contextmanager
def _mailbox(exchange: PathLike | None) -> Iterator[Mailbox]:
    if exchange is None:
        mailbox = Mailbox(fs.LocalFileSystem(), tempfile.mkdtemp(prefix="rulewise-"))
    else:
        system, folder, _ = locate(exchange)
        mailbox = Mailbox(system, f"{folder.rstrip('/')}/rulewise-{secrets.token_hex(8)}")
    try:
        with _exchanging(mailbox):
            mailbox.system.create_dir(mailbox.folder, recursive=exchange is None)
            mailbox.put("pulse", time.time())
        yield mailbox
    finally:
        with suppress(OSError):
            mailbox.system.delete_dir(mailbox.folder)


def _pulse(mailbox: Mailbox) -> Callable[[], None]:
    """Show the workers that this process lives, until the returned function tells them that the fit is over."""
    over = Event()

    def beat() -> None:
        while not over.wait(PULSE_SECONDS):
            with suppress(OSError):
                mailbox.put("pulse", time.time())

    def stop() -> None:
        over.set()
        thread.join()
        with suppress(OSError):
            mailbox.discard("pulse")

    thread = Thread(target=beat, daemon=True)
    thread.start()
    return stop
