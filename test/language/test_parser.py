"""What the parser makes of sentences, and which it refuses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from language_tools import NO_ENCODERS, ground
from scenes import configured

from ros_rl.language.grounding import RefusalError
from ros_rl.language.interpreter import Interpreter
from ros_rl.language.lexicon import BUILT_IN


def steps_of(text, **changes):
    steps = Interpreter(configured(**NO_ENCODERS | changes)).parse([text])
    return "; ".join(
        " ".join(
            ["+".join(each.text for each in step.objects), step.action, step.reference.text if step.reference else ""]
        ).strip()
        for step in steps
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pick up the red block", "red block hold"),
        ("Pick red up and put it on green, then blue on top.", "red on green; blue on red"),
        ("put red and blue in the bowl, and green too", "red+blue in bowl; green in bowl"),
        ("put red behind blue and put green on it", "red behind blue; green on red"),
        ("Clear the table, please", "everything remove"),
        ("clear off the two cubes", "two cubes remove"),
        ("take away red and blue", "red+blue remove"),
        ("stack all the blocks", "all the blocks stack"),
        ("build a tower", "the blocks stack"),
        ("take red off blue", "red on or in blue on the table"),
        ("drop red off right behind green", "red behind green"),
        ("Before you pick up blue, bin red.", "red remove; blue hold"),
        ("put red on blue, but first remove green", "green remove; red on blue"),
        ("The red one is in the way, get rid of it.", "red one remove"),
        ("move red so that it sits next to green", "red next to green"),
        ("put red on blue, then take it off", "red on blue; red on the table"),
        ("top the cube with the arch", "arch on cube"),
        ("put teh greeen block nxet to bleu", "green block next to blue"),
    ],
)
def test_a_sentence_gives_its_steps(text, expected):
    assert steps_of(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I don't want you to clear the table",
        "is the red block on the green one?",
        "red on green?",
        "The red block is to the left of the green one.",
        "I put red on green",
        "I'm going to put red on green",
        "if it is heavy, remove the red block",
        "when I clap, pick up red",
        "put red on green tomorrow",
        "put red under green",
        "throw the red block",
        "empty the bowl",
        "wipe the red block",
        "keep your gripper off the red block",
        "wiggle the red block, then put it on green",
        "move the red block",
        "put red on blue and green",
        "put red on blue and green on yellow, then remove them",
        "get the red block out of the way",
        "take red off",
        "remove red, but that one is glued down",
        "put red on blue. Actually, on green",
    ],
)
def test_what_is_no_command_is_refused(text):
    with pytest.raises(RefusalError, match="not understood"):
        steps_of(text)


@pytest.mark.parametrize(
    "text",
    [
        "remove everything except red and green",
        "keep red and green, and clear the rest away",
        "clear the table but keep the red and the green one",
        "put all the blocks in the bin, apart from red and green",
    ],
)
def test_an_exception_is_left_out(text):
    (step,) = Interpreter(configured(**NO_ENCODERS)).parse([text])
    assert [each.words[0].meaning for each in step.objects[0].exceptions] == ["red", "green"]


def test_the_text_encoder_finds_synonyms_and_tells_typos_from_other_words():
    encoder = {"language__text_encoder": configured().language.text_encoder}
    assert ground("put the reddish blok on the gren one", **encoder).answer == "'reddish block' goes on 'green one'."
    assert ground("put the reddish blok on the gren one").refusal == "absent"
    assert "'bled' is not known" in ground("pick up the bled block", **encoder).answer


def test_an_encoder_that_cannot_be_loaded_matters_only_for_unknown_words(tmp_path):
    assert ground("put red on green", language__text_encoder=str(tmp_path)).refusal == ""
    grounding = ground("put the reddish block on green", language__text_encoder=str(tmp_path))
    assert (grounding.refusal, "cannot be loaded" in grounding.answer) == ("not understood", True)


_BY_KIND = {
    kind: [phrase for phrase, token in BUILT_IN.items() if token.kind == kind] for kind, *_ in BUILT_IN.values()
}


@given(st.lists(st.sampled_from(sorted(_BY_KIND)).flatmap(lambda kind: st.sampled_from(_BY_KIND[kind])), max_size=9))
def test_any_order_of_phrases_is_answered_and_a_negation_moves_nothing(phrases):
    assert ground(" ".join(phrases)).answer
    assert ground(f"never {' '.join(phrases)}").refusal == "not understood"
