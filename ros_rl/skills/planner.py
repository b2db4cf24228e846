"""A graph of skills, and plans over it (after Plan4MC: Yuan et al., 2023)."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.files import parse_yaml, read_text
from ros_rl.store.model_paths import resolve_model

Facts = Counter[str]
BUNDLED = Path(__file__).parent / "bundled"
_VERSION, _MAX_SKILLS, _MAX_CALLS, _MAX_DEPTH = "1", 1000, 10_000, 200
_KEYS, _ROLES = ("version", "goal", "fleeting", "skills"), ("consumes", "requires", "obtains")


class UnreachableError(RosRlError):
    """No skill obtains something that the goal needs."""


@dataclass(frozen=True)
class Rule:
    consumes: Facts
    requires: Facts  # and keeps
    obtains: Facts


@dataclass(frozen=True)
class SkillGraph:
    rules: dict[str, Rule]
    fleeting: frozenset[str]  # facts that any skill ends, unless it obtains them
    goal: Facts

    @classmethod
    def read(cls, name: str) -> "SkillGraph":
        path = resolve_model(name, BUNDLED / "fetch.yaml", "The skill graph")
        where = f"The skill graph '{path}'"
        tree = _mapping(parse_yaml(read_text(path, "skill graph"), where), _KEYS, where)
        if (tree.get("version") or _VERSION) != _VERSION:
            raise RosRlError(f"{where} has a version other than {_VERSION}. Upgrade ros_rl to read it.")
        if not isinstance(skills := tree.get("skills"), dict) or not 1 <= len(skills) <= _MAX_SKILLS:
            raise RosRlError(f"{where} must name 1 to {_MAX_SKILLS:,} skills. Write each under `skills:`, as `NAME:`.")
        rules = {}
        for skill, entry in skills.items():
            roles = _mapping(entry, _ROLES, its := f"The skill '{skill}' of '{path}'")
            rules[skill] = Rule(*(facts_from(roles.get(role, []), its) for role in _ROLES))
        graph = cls(
            rules, frozenset(facts_from(tree.get("fleeting", []), where)), facts_from(tree.get("goal", []), where)
        )
        of_skills = sorted({fact for rule in rules.values() for role in _ROLES for fact in getattr(rule, role)})
        for fact in sorted({*graph.fleeting, *graph.goal} - {*of_skills}):
            raise RosRlError(
                f"{where} has a fact that none of its skills uses. {unknown_name('fact', fact, of_skills)}"
            )
        graph._check_acyclic(where)
        return graph

    @property
    def facts(self) -> set[str]:
        return {fact for rule in self.rules.values() for role in _ROLES for fact in getattr(rule, role)} | {*self.goal}

    def plan(self, have: Facts, want: Facts) -> list[str]:
        """The skills to call, in their order. Stock is used first, and what a skill makes beyond the need is kept."""
        if unknown := sorted({*have, *want} - self.facts):
            raise unknown_name("fact", unknown[0], sorted(self.facts))
        stock, calls = Counter(have), list[str]()
        self._gather(want, stock, calls, ())
        return calls

    def _gather(self, needs: Facts, stock: Facts, calls: list[str], purpose: tuple[str, ...]) -> None:
        """Until the stock holds them all. What lasts comes first, since getting one thing may cost another."""
        while short := sorted((fact for fact in needs if stock[fact] < needs[fact]), key=self.fleeting.__contains__):
            if (skill := self._maker(short[0])) is None:
                why = "".join(f", for '{each}'" for each in reversed(purpose))
                raise UnreachableError(
                    f"No skill obtains '{short[0]}', which is needed{why}. Provide it, or add a skill."
                )
            rule = self.rules[skill]
            self._gather(rule.consumes + rule.requires, stock, calls, (*purpose, short[0]))
            stock -= rule.consumes + Counter({fact: stock[fact] for fact in self.fleeting})
            stock += rule.obtains
            calls.append(skill)
            if len(calls) > _MAX_CALLS:
                raise UnreachableError(
                    f"Getting {', '.join(needs)} takes over {_MAX_CALLS:,} calls. Check whether one undoes another."
                )

    def _maker(self, fact: str) -> str | None:
        return next((skill for skill, rule in self.rules.items() if rule.obtains[fact]), None)

    def _check_acyclic(self, where: str) -> None:
        depths: dict[str, int] = {}

        def depth_of(skill: str, way: list[str]) -> int:
            if skill in way:
                cycle = " needs ".join([*way[way.index(skill) :], skill])
                raise RosRlError(
                    f"{where} has a cycle: {cycle}. Break it; a plan is made anew after each skill anyway."
                )
            if skill not in depths and len(way) < _MAX_DEPTH:
                makers = filter(None, map(self._maker, self.rules[skill].consumes + self.rules[skill].requires))
                depths[skill] = 1 + max((depth_of(each, [*way, skill]) for each in makers), default=0)
            if depths.get(skill, _MAX_DEPTH) >= _MAX_DEPTH:
                raise RosRlError(f"{where} has a chain of {_MAX_DEPTH} skills or more. Shorten it.")
            return depths[skill]

        for skill in self.rules:
            depth_of(skill, [])


def facts_from(given: Any, where: str) -> Facts:
    """A name, a list of names, or names with their counts."""
    names = [given] * bool(given) if isinstance(given, str) else given
    pairs = names.items() if isinstance(names, Mapping) else [(name, "1") for name in names]
    facts = Facts()
    for name, count in pairs:
        if not (isinstance(name, str) and isinstance(count, str) and count.isdecimal() and len(count) < 6):
            raise RosRlError(f"{where} has facts that cannot be read. Write them as [a, b], or as {{a: 2, b: 1}}.")
        facts[name] += int(count)
    return +facts


def _mapping(tree: Any, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(tree, dict):
        raise RosRlError(f"{where} is not a mapping. Give it the keys {', '.join(keys)}.")
    for key in tree:
        if key not in keys:
            raise RosRlError(f"{where}: {unknown_name('key', key, keys)}")
    return tree
