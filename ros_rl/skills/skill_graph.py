"""The skill-graph planner: symbolic planning over skills' preconditions and effects (Plan4MC: Yuan et al., 2023).

A fact is a named proposition, as in STRIPS, or a resource that can be counted.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import parse_yaml, read_text
from ros_rl.store.model_paths import resolve_model

FactCounts = Counter[str]  # How many there are of each fact.
BUNDLED = Path(__file__).parent / "bundled"
_VERSION = "1"
_MAX_SKILLS = 1000
_MAX_CALLS = 10_000  # A longer plan is taken for an endless loop.
_MAX_DEPTH = 200  # Of the dependencies between skills, which are followed by recursion.
_GRAPH_KEYS = ("version", "goal", "fleeting", "skills")
_RULE_KEYS = ("consumes", "requires", "obtains")


class UnreachableError(RosRlError):
    """No sequence of skills obtains the goal."""


@dataclass(frozen=True)
class SkillRule:
    """One skill's preconditions and effects.

    Attributes:
        consumes: The facts that it needs and uses up.
        requires: The facts that it needs and keeps.
        obtains: The facts that it adds.
    """

    consumes: FactCounts
    requires: FactCounts
    obtains: FactCounts


@dataclass(frozen=True)
class SkillGraph:
    """Skills that are linked by the facts which they need and obtain.

    Attributes:
        rules: Each skill's rule, by name. A fact is planned from the first skill that obtains it.
        fleeting: The transient facts, which every skill ends unless it obtains them.
        goal: The default goal, which may be empty.
    """

    rules: dict[str, SkillRule]
    fleeting: frozenset[str]
    goal: FactCounts

    @classmethod
    def read(cls, name: str) -> "SkillGraph":
        """Read a graph from a YAML file's path, or `bundled`. Raise `RosRlError` if it is malformed or has a cycle."""
        path = resolve_model(name, BUNDLED / "fetch.yaml", "The skill graph")
        where = f"The skill graph '{path}'"
        document = _checked_mapping(parse_yaml(read_text(path, "skill graph"), where), _GRAPH_KEYS, where)
        if (document.get("version") or _VERSION) != _VERSION:
            raise RosRlError(f"{where} has a version other than {_VERSION}. Upgrade ros_rl to read it.")
        if not isinstance(skills := document.get("skills"), dict) or not 1 <= len(skills) <= _MAX_SKILLS:
            raise RosRlError(f"{where} must name 1 to {_MAX_SKILLS:,} skills. Write each under `skills:`, as `NAME:`.")
        rules = {}
        for skill, entry in skills.items():
            skill_where = f"The skill '{skill}' of '{path}'"
            rule = _checked_mapping(entry, _RULE_KEYS, skill_where)
            rules[skill] = SkillRule(*(_parse_facts(rule.get(key, []), skill_where) for key in _RULE_KEYS))
        fleeting = frozenset(_parse_facts(document.get("fleeting", []), where))
        graph = cls(rules, fleeting, _parse_facts(document.get("goal", []), where))
        used = graph._facts_in_rules()
        if unused := sorted({*graph.fleeting, *graph.goal} - used):
            hint = unknown_name_error("fact", unused[0], sorted(used))
            raise RosRlError(f"{where} has a fact that none of its skills uses. {hint}")
        graph._check_acyclic(where)
        return graph

    @property
    def fact_names(self) -> set[str]:
        """The names of all facts in the rules and the goal."""
        return self._facts_in_rules() | {*self.goal}

    def plan(self, have: FactCounts, want: FactCounts) -> list[str]:
        """Return the skills to call, in order, to get from the facts that hold to those that are wanted.

        Facts that already hold are used first, and whatever a skill obtains beyond the need is kept for later.

        Raises:
            UnreachableError: No skill obtains a needed fact, or skills undo each other without end.
            RosRlError: A fact is not in the graph.
        """
        if unknown := sorted({*have, *want} - self.fact_names):
            raise unknown_name_error("fact", unknown[0], sorted(self.fact_names))
        calls: list[str] = []
        self._satisfy(want, Counter(have), calls, ())
        return calls

    def _facts_in_rules(self) -> set[str]:
        return {fact for rule in self.rules.values() for key in _RULE_KEYS for fact in getattr(rule, key)}

    def _satisfy(self, needs: FactCounts, state: FactCounts, calls: list[str], parent_goals: tuple[str, ...]) -> None:
        """Append to `calls` and update `state` until it holds all the needs, by backward chaining.

        Fleeting facts come last, since obtaining any other fact would end them.
        """
        while missing := sorted((fact for fact in needs if state[fact] < needs[fact]), key=self.fleeting.__contains__):
            if (skill := self._skill_for(missing[0])) is None:
                reason = "".join(f", for '{goal}'" for goal in reversed(parent_goals))
                raise UnreachableError(
                    f"No skill obtains '{missing[0]}', which is needed{reason}. Provide it, or add a skill."
                )
            rule = self.rules[skill]
            self._satisfy(rule.consumes + rule.requires, state, calls, (*parent_goals, missing[0]))
            state -= rule.consumes + Counter({fact: state[fact] for fact in self.fleeting})
            state += rule.obtains
            calls.append(skill)
            if len(calls) > _MAX_CALLS:
                raise UnreachableError(
                    f"Getting {', '.join(needs)} takes over {_MAX_CALLS:,} calls. Check whether one undoes another."
                )

    def _skill_for(self, fact: str) -> str | None:
        return next((skill for skill, rule in self.rules.items() if rule.obtains[fact]), None)

    def _check_acyclic(self, where: str) -> None:
        depths: dict[str, int] = {}

        def depth_of(skill: str, ancestors: list[str]) -> int:
            if skill in ancestors:
                cycle = " needs ".join([*ancestors[ancestors.index(skill) :], skill])
                raise RosRlError(
                    f"{where} has a cycle: {cycle}. Break it; retries need no cycle, since each skill is followed by "
                    "replanning."
                )
            if skill not in depths and len(ancestors) < _MAX_DEPTH:
                rule = self.rules[skill]
                providers = filter(None, map(self._skill_for, rule.consumes + rule.requires))
                depths[skill] = 1 + max((depth_of(each, [*ancestors, skill]) for each in providers), default=0)
            if depths.get(skill, _MAX_DEPTH) >= _MAX_DEPTH:
                raise RosRlError(f"{where} has a dependency chain of {_MAX_DEPTH} skills or more. Shorten it.")
            return depths[skill]

        for skill in self.rules:
            depth_of(skill, [])


def _parse_facts(value: Any, where: str) -> FactCounts:
    """Parse a YAML value that is one name, a list of names, or a mapping of names to counts."""
    if isinstance(value, str):
        value = [value] if value else []
    pairs = value.items() if isinstance(value, Mapping) else [(name, "1") for name in value]
    counts = FactCounts()
    for name, count in pairs:
        if not (isinstance(name, str) and isinstance(count, str) and count.isdecimal() and len(count) < 6):
            raise RosRlError(f"{where} has facts that cannot be read. Write them as [a, b], or as {{a: 2, b: 1}}.")
        counts[name] += int(count)
    return +counts  # Drops counts of zero.


def _checked_mapping(value: Any, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise RosRlError(f"{where} is not a mapping. Give it the keys {', '.join(keys)}.")
    for key in value:
        if key not in keys:
            raise RosRlError(f"{where}: {unknown_name_error('key', key, keys)}")
    return value
