from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ros_rl.core.errors import RosRlError
from ros_rl.skills.planner import Rule, SkillGraph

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


def test_stock_and_surplus_are_used_and_what_is_fleeting_comes_last(tmp_path):
    graph = graph_of(tmp_path, WORKSHOP)
    for _ in range(2):  # it keeps no state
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
    ("text", "complaint"),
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
def test_a_bad_graph_is_refused(tmp_path, text, complaint):
    with pytest.raises(RosRlError, match=complaint):
        graph_of(tmp_path, text)


@given(st.lists(st.tuples(*[st.lists(st.integers(0, 5), max_size=2)] * 2, st.integers(1, 3)), min_size=1, max_size=6))
def test_a_plan_can_be_carried_out(specs):
    rules = {
        f"s{at}": Rule(*(Counter(f"f{n % at}" for n in needs if at) for needs in both), Counter({f"f{at}": made}))
        for at, (*both, made) in enumerate(specs)
    }
    want, stock = Counter({f"f{len(specs) - 1}": 2, "f0": 2}), Counter()
    for skill in SkillGraph(rules, frozenset(), want).plan(Counter(), want):
        assert rules[skill].consumes + rules[skill].requires <= stock
        stock = stock - rules[skill].consumes + rules[skill].obtains
    assert want <= stock


def test_the_command_prints_the_bundled_plan(cli):
    assert cli("skill", "plan", "--have", "cube_off_pad", "parked")[1].split() == [
        *("push-to-pad", "approach", "grip", "lift", "deliver", "park")
    ]
    assert "Did you mean 'parked'" in cli("skill", "plan", "--want", "parkd")[2]
