"""Every classifier by name. A plug-in adds its own under the entry point group "rulewise.classifiers"."""

import warnings
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from rulewise.errors import RulewiseError, RulewiseWarning, unknown

if TYPE_CHECKING:
    from rulewise.classifiers.base import RuleClassifier

GROUP = "rulewise.classifiers"
DEFAULT = "RuleVote"
BUILT_IN = {
    "RuleVote": "rule_vote",
    "RuleList": "rule_list",
    "CBA": "cba",
    "CBA2": "cba",
    "CMAR": "cmar",
    "CPAR": "cpar",
    "PRM": "cpar",
    "FOIL": "cpar",
    "MAC": "mac",
    "ACCF": "accf",
    "L3": "l3",
    "ACN": "acn",
    "ACAC": "acac",
    "ADT": "adt",
    "CAEP": "caep",
    "GARC": "garc",
    "QCBA": "qcba",
    "RCAR": "rcar",
    "G3PACBD": "g3p_acbd",
    "ACFFP": "acffp",
    "FARCHD": "farchd",
    "LazyAC": "lazy",
    "CORELS": "corels",
    "BRL": "brl",
    "SBRL": "brl",
    "CLASSY": "classy",
    "C45": "c45",
}
ABSTAINING = {"PartialClassifier": "partial"}  # outside `algorithms`, since it leaves rows without a class


def algorithm(name: str) -> "type[RuleClassifier]":
    """One classifier, in any letter case and with or without hyphens and dots, importing nothing else."""

    def simplified(text: str) -> str:
        return text.casefold().replace("-", "").replace(".", "").replace("_", "")

    for known, module in (BUILT_IN | ABSTAINING).items():
        if simplified(known) == simplified(name):
            return resolve_name(f"rulewise.classifiers.{module}:{known}")
    plugins = entry_points(group=GROUP)
    for plugin in plugins:
        if simplified(plugin.name) == simplified(name):
            from rulewise.classifiers.base import RuleClassifier

            try:
                found = plugin.load()
            except Exception as error:
                raise RulewiseError(f"the plug-in {plugin.name!r} ({plugin.value}) does not load: {error}") from error
            if not (isinstance(found, type) and issubclass(found, RuleClassifier)):
                raise RulewiseError(f"the plug-in {plugin.name!r} ({plugin.value}) does not extend RuleClassifier")
            return found
    raise unknown("algorithm", name, [*BUILT_IN, *plugins.names])


def algorithms() -> "dict[str, type[RuleClassifier]]":
    """Every classifier by name, plug-ins included. A broken plug-in is left out with a warning."""
    found = {}
    for name in [*BUILT_IN, *sorted(entry_points(group=GROUP).names)]:
        try:
            found[name] = algorithm(name)
        except RulewiseError as error:
            warnings.warn(str(error), RulewiseWarning, stacklevel=2)
    return found
