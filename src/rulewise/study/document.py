"""A study file as plain values that remember their lines. Nothing in a file can name a type or run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rulewise.errors import RulewiseError
from rulewise.files import PathLike

Place = tuple[Any, ...]  # the keys and positions that lead to a value
TAG = "tag:yaml.org,2002:"
DEEPEST = 40
MOST_PROBLEMS = 20


@dataclass
class Document:
    """`repeated` lists the keys that a mapping has twice; the later one counts."""

    name: str
    root: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    repeated: list[Place] = field(default_factory=list)

    def at(self, place: Place, problem: object) -> str:
        """A message such as "study.yml, line 7, algorithms[1].grid: ..."."""
        line = next((self.lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self.lines), None)
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).removeprefix(".")
        return ", ".join(filter(None, [self.name, f"line {line}" if line else "", path])) + f": {problem}"


class Problems(RulewiseError):
    """What is wrong with a study, a line for each problem."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


def refuse(problems: list[str]) -> None:
    """Raise if there are problems, with a line for each."""
    problems = list(dict.fromkeys(problems))
    if problems:
        more = [f"and {len(problems) - MOST_PROBLEMS:,} more"] if len(problems) > MOST_PROBLEMS else []
        raise Problems(problems[:MOST_PROBLEMS] + more)


def read(study: PathLike | Mapping[str, Any]) -> Document:
    if isinstance(study, Mapping):
        return Document("study", dict(study))
    try:
        return parse(Path(study).read_bytes(), str(study))
    except OSError as error:
        raise RulewiseError(f"cannot read {study}: {error.strerror}") from None


def parse(content: bytes, name: str) -> Document:
    yaml, document = YAML(typ="safe", pure=True), Document(name)
    yaml.composer.warn_double_anchors = False
    try:
        node = yaml.compose(content)
    except RecursionError:
        raise RulewiseError(f"{name} is nested too deeply") from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        problem += "; the file has non-breaking spaces, which YAML takes for letters" * (b"\xc2\xa0" in content)
        raise RulewiseError(f"{name}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}") from None
    if not isinstance(node, MappingNode):
        raise RulewiseError(f"{name} is not a study: it needs the keys datasets and algorithms, or LAC's executions")
    document.root = _Builder(yaml, document, 100_000 + 20 * len(content)).value(node, (), 0)
    return document


@dataclass
class _Builder:
    """Expands aliases and merges as LAC does: `<<` may repeat, and the first merge wins. `budget` bounds the growth."""

    yaml: YAML
    document: Document
    budget: int

    def value(self, node: Node, place: Place, depth: int) -> Any:
        self._spend(node, depth)
        if isinstance(node, MappingNode) and node.tag == TAG + "map":
            values = {}
            for key, (key_node, item) in self._entries(node, place, depth).items():
                self.document.lines[*place, key] = key_node.start_mark.line + 1
                values[key] = self.value(item, (*place, key), depth + 1)
            return values
        if isinstance(node, SequenceNode) and node.tag == TAG + "seq":
            self.document.lines |= {(*place, i): item.start_mark.line + 1 for i, item in enumerate(node.value)}
            return [self.value(item, (*place, i), depth + 1) for i, item in enumerate(node.value)]
        return self._scalar(node)

    def _scalar(self, node: Node) -> Any:
        kind = str(node.tag).removeprefix(TAG)
        if not isinstance(node, ScalarNode) or kind not in (
            "str",
            "timestamp",
            "value",
            "null",
            "bool",
            "int",
            "float",
        ):
            raise self._error(node, f"expected a number or text, and found the tag {kind!r}")
        if kind in ("str", "timestamp", "value"):
            return node.value
        try:
            return self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError):
            raise self._error(node, f"{node.value[:40]!r} is not a valid {kind}") from None

    def _entries(self, node: Node, place: Place, depth: int) -> dict[Any, tuple[Node, Node]]:
        if not isinstance(node, MappingNode):
            raise self._error(node, "<< merges only mappings")
        own: dict[Any, tuple[Node, Node]] = {}
        merged: dict[Any, tuple[Node, Node]] = {}
        for key_node, item in node.value:
            self._spend(key_node, depth)
            if key_node.tag == TAG + "merge":
                for source in item.value if isinstance(item, SequenceNode) else [item]:
                    self._spend(source, depth)
                    merged = self._entries(source, place, depth + 1) | merged
                continue
            key = self._scalar(key_node)
            if key in own:
                self.document.repeated.append((*place, key))
            own[key] = key_node, item
        return merged | own

    def _spend(self, node: Node, depth: int) -> None:
        self.budget -= 1
        if depth > DEEPEST or self.budget < 0:
            raise self._error(node, "it is nested too deeply, or its aliases expand too far")

    def _error(self, node: Node, problem: str) -> RulewiseError:
        return RulewiseError(f"{self.document.name}, line {node.start_mark.line + 1}: {problem}")
