"""The skill-graph planner."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ros_rl.core.errors import RosRlError
from ros_rl.skills.skill_graph import SkillGraph, SkillRule

WORKSHOP = """
fleeting: [at_bench]
skills:
  saw: {consumes: log, obtains: {plank: 4}}
  go: {obtains: [at_bench]}
  fell: {requires: [axe], obtains: [log]}
  build: {consumes: {plank: 5}, requires: [at_bench], obtains: [box]}
"""


def graph_of(tmp_path, text):
    (tmp_path / "graph.yaml").write_text(text)
    return SkillGraph.read(str(tmp_path / "graph.yaml"))


def test_a_plan_uses_initial_and_surplus_facts_and_obtains_fleeting_ones_last(tmp_path):
    graph = graph_of(tmp_path, WORKSHOP)
    for _ in range(2):  # Planning keeps no state.
        assert graph.plan(Counter(axe=1, log=1, at_bench=1), Counter(box=1)) == ["saw", "fell", "saw", "go", "build"]
    assert graph.plan(Counter(log=3), Counter(box=2)).count("saw") == 3
    assert graph.plan(Counter(box=1), Counter(box=1)) == []


def test_an_unreachable_goal_is_refused_by_name(tmp_path):
    with pytest.raises(RosRlError, match="No skill obtains 'axe', which is needed, for 'log', for 'plank', for 'box'"):
        graph_of(tmp_path, WORKSHOP).plan(Counter(), Counter(box=1))
    both = "fleeting: [a, b]\nskills: {x: {obtains: a}, y: {obtains: b}}"
    with pytest.raises(RosRlError, match="undoes"):
        graph_of(tmp_path, both).plan(Counter(), Counter(a=1, b=1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("skills: {a: {consumes: y, obtains: x}, b: {requires: x, obtains: y}}", "a needs b needs a"),
        ("skills: {a: {obtain: x}}", "Did you mean 'obtains'"),
        ("fleeting: [parkd]\nskills: {a: {obtains: parked}}", "Did you mean 'parked'"),
        ("goal: [parkd]\nskills: {a: {obtains: parked}}", "Did you mean 'parked'"),
        ("skills: {a: {obtains: {x: many}}}", "cannot be read"),
        ("skills: {a: {obtains: [[x]]}}", "cannot be read"),
        ("version: 2\nskills: {a: {}}", "Upgrade"),
        ("skills: []", "1 to 1,000 skills"),
        ("", "not a mapping"),
        ("skills:\n" + "".join(f"  s{n}: {{consumes: f{n + 1}, obtains: f{n}}}\n" for n in range(900)), "chain"),
    ],
    ids=range(10),
)
def test_a_bad_graph_is_refused(tmp_path, text, message):
    with pytest.raises(RosRlError, match=message):
        graph_of(tmp_path, text)


@given(st.lists(st.tuples(*[st.lists(st.integers(0, 5), max_size=2)] * 2, st.integers(1, 3)), min_size=1, max_size=6))
def test_a_plan_meets_every_precondition_and_reaches_its_goal(specs):
    rules = {
        f"s{index}": SkillRule(
            *(Counter(f"f{n % index}" for n in needs if index) for needs in both), Counter({f"f{index}": count})
        )
        for index, (*both, count) in enumerate(specs)
    }
    want, state = Counter({f"f{len(specs) - 1}": 2, "f0": 2}), Counter()
    for skill in SkillGraph(rules, frozenset(), want).plan(Counter(), want):
        assert rules[skill].consumes + rules[skill].requires <= state
        state = state - rules[skill].consumes + rules[skill].obtains
    assert want <= state


def test_the_command_prints_the_bundled_plan(cli):
    assert cli("skill", "plan", "--have", "cube_off_pad", "parked")[1].split() == [
        *("push-to-pad", "approach", "grip", "lift", "deliver", "park")
    ]
    assert "Did you mean 'parked'" in cli("skill", "plan", "--want", "parkd")[2]
