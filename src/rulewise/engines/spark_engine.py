"""The driver's side of a fit on Spark. A round is one job over cached handles, which keep tasks near their files."""

import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from operator import add
from typing import Any, Self

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import functions

from rulewise.engines.base import Engine, T
from rulewise.engines.block import Layout
from rulewise.engines.clusters import job_error
from rulewise.engines.parts import Part, share_out
from rulewise.engines.spark_tasks import Reply, Round, Scratch, Share, stage
from rulewise.engines.streamed import Limits
from rulewise.errors import RulewiseError
from rulewise.progress import Progress

FEW_REPLIES = 16  # more than these are first added up on the executors


def is_connect(session: Any) -> bool:
    return type(session).__module__.startswith("pyspark.sql.connect")


def cores(session: Any) -> int:
    if is_connect(session):  # which does not tell, but splits a range by them
        return session.range(2**16).select(functions.spark_partition_id()).distinct().count()
    return session.sparkContext.defaultParallelism


@contextmanager
def spark_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise
        raise job_error("Spark", str(error)) from error


def map_to_bytes(frame: Any, work: Callable[[Iterable[pa.RecordBatch]], Iterable[bytes]]) -> Any:
    """A DataFrame whose one column holds what `work` gives for each partition."""

    def batches(source: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for item in work(source):
            yield pa.record_batch({"bytes": pa.array([item], pa.binary())})

    return frame.mapInArrow(batches, "bytes binary")


def _cells(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    return (cell for batch in batches for cell in batch[0].to_pylist())


def collect_sum(frame: Any, work: Callable[[Iterable[pa.RecordBatch]], Reply], n_tasks: int) -> Reply:
    replies = map_to_bytes(frame, lambda batches: [cloudpickle.dumps(work(batches))])
    if n_tasks > FEW_REPLIES:
        replies = replies.repartition(round(n_tasks**0.5))
        replies = map_to_bytes(replies, lambda batches: [cloudpickle.dumps(_sum(_cells(batches)))])
    return _sum(row[0] for row in replies.collect())


def _sum(replies: Iterable[bytes]) -> Reply:
    return reduce(add, map(pickle.loads, replies), Reply())


class Handles:
    """Cached handles: an RDD where there are RDDs, as a job on one starts three times sooner, or else a DataFrame."""

    def __init__(self, rows: Any, n_tasks: int) -> None:
        self._n_tasks, self._is_rdd = n_tasks, hasattr(type(rows), "mapPartitions")
        self._rows = rows.persist()

    def ask(self, work: Callable[[Iterable[bytes]], Reply]) -> Reply:
        if not self._is_rdd:
            return collect_sum(self._rows, lambda batches: work(_cells(batches)), self._n_tasks)
        if self._n_tasks <= FEW_REPLIES:
            return _sum(self._rows.mapPartitions(lambda handles: [cloudpickle.dumps(work(handles))]).collect())
        replies = self._rows.mapPartitions(lambda handles: [cloudpickle.dumps(work(handles))])
        return _sum([replies.treeReduce(lambda *two: cloudpickle.dumps(_sum(two)))])

    def drop(self) -> None:
        self._rows.unpersist()


class SparkEngine(Engine):
    """A context manager over parts, which any task can read for itself."""

    def __init__(
        self,
        session: Any,
        parts: Sequence[Part],
        names: list[str],
        limits: Limits,
        workers: int | None,
        progress: Progress,
    ) -> None:
        self._session, self._parts, self._names, self._progress = session, parts, names, progress
        self._scratch, self._workers = Scratch(f"rulewise-{uuid.uuid4().hex}", limits), workers
        self._layouts: dict[str, bytes] = {}
        self._turns: Counter[str] = Counter()

    def __enter__(self) -> Self:
        with spark_errors():
            self._n_tasks = self._workers or cores(self._session)
            self._handles = self._place()
        return self

    def __exit__(self, *error: object) -> None:
        # Retried tasks left files on other executors than their handles', hence a task for each core and not those.
        with suppress(RulewiseError), spark_errors():
            self._handles.drop()
            n, remove = cores(self._session), self._scratch.remove
            sweep = Handles(self._spread([b""] * n), n)
            sweep.ask(lambda handles: remove(handles) or Reply())  # type: ignore[func-returns-value]
            sweep.drop()

    def _place(self) -> Handles:
        shares = [parts for parts in share_out(self._parts, self._n_tasks) if parts] or [[]]
        return Handles(self._spread([pickle.dumps(Share(i, 0, parts)) for i, parts in enumerate(shares)]), len(shares))

    def _spread(self, items: list[bytes]) -> Any:
        """Each item in a partition of its own."""
        if not is_connect(self._session):
            return self._session.sparkContext.parallelize(items, len(items))
        numbers = self._session.range(0, len(items), 1, len(items))
        return map_to_bytes(numbers, lambda batches: [items[i] for batch in batches for i in batch[0].to_pylist()])

    def read(self, query: Callable[[Any], T]) -> T | None:
        return self._round(Round(self._scratch, query, self._names))

    def run(self, query: Callable[[Any], T], layout: Layout) -> T:
        if layout.key not in self._layouts:
            self._layouts[layout.key] = pickle.dumps(layout)
        self._turns[layout.key] += 1
        pickled, turn = self._layouts[layout.key], self._turns[layout.key]
        return self._round(Round(self._scratch, query, layout.names, layout.key, pickled, turn))

    def _round(self, work: Round) -> Any:
        self._progress.restart(1)
        with spark_errors():
            reply = self._ask(work)
        if reply.problem:
            raise RulewiseError(reply.problem)
        return reply.total

    def _ask(self, work: Round) -> Reply:
        return self._handles.ask(work)


class FrameEngine(SparkEngine):
    """Over a DataFrame. Spark computes it once, and again only the partitions whose staged rows are lost."""

    def __init__(self, frame: Any, names: list[str], limits: Limits, workers: int | None, progress: Progress) -> None:
        super().__init__(frame.sparkSession, (), names, limits, workers, progress)
        # By position, since a name may hold dots or differ from another only in case.
        renamed = frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))
        cells = [f"c{frame.columns.index(name)}" for name in names]
        digest = functions.xxhash64(*cells)
        self._rows = renamed.select(*cells, functions.spark_partition_id().alias("part"), digest.alias("digest"))
        self._stage = partial(stage, names=names, scratch=self._scratch)
        self._digests: dict[int, int] | None = None
        self._misses = 0

    def _place(self) -> Handles:
        handles = map_to_bytes(self._rows.coalesce(self._n_tasks), self._stage)
        return Handles(
            handles if is_connect(self._session) else handles.rdd.map(lambda row: bytes(row[0])), self._n_tasks
        )

    def _ask(self, work: Round) -> Reply:
        reply = self._handles.ask(work)
        if self._digests is None:
            self._digests = reply.answered | reply.missing
        if reply.missing and not reply.problem:
            lost, stage_again = self._rows.where(functions.col("part").isin(list(reply.missing))), self._stage
            n_tasks = min(self._n_tasks, len(reply.missing))
            reply += collect_sum(lost.coalesce(self._n_tasks), lambda batches: work(stage_again(batches)), n_tasks)
            # The rows may now be on other executors than their handles. If that keeps costing, place all afresh.
            self._misses += 1
            if self._misses > 1 and self._misses.bit_count() == 1:
                self._handles.drop()
                self._handles = self._place()
        if not reply.problem and reply.answered != self._digests:
            reply.problem = (
                "Spark had to compute part of the DataFrame again, and its rows came out differently; "
                "write it to files or checkpoint it, then fit on that"
            )
        return reply
