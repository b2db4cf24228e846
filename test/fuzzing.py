"""Random damage to files, and limits on the memory and CPU time that reading one may take."""

import re
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

# Reading an intact sample takes under a hundredth of either limit.
MAX_BYTES = 1_500_000_000
MAX_CPU_S = 20
EDGE_CASE_WORDS = [
    *("", "0", "-1", "0.5", "nan", "inf", "-inf", "1e308", "1e39", "1e-320", "1e999", "4294967296", "9" * 400),
    *("9" * 5000, "\N{ARABIC-INDIC DIGIT THREE}", "\N{SUPERSCRIPT TWO}", "1_0", "0x10", "true", "null", "~", "~nobody"),
    *("é", "[]", "{}", "[[1]]", '{"a": 1}', '"', '""', '"\\0"', '"\\ud800"', '"\\UFFFFFFFF"', "&a [*a]", "!!binary x"),
    *("? [a]", "2001-13-45", "$(", "$(var)", "$(var sim)", "&#10;", "..", "[\n" * 1600, "a" * 20_000),
    *("\0", "\n", ",", ";"),
]
EDGE_CASE_BYTES = [
    b"\0",
    b"\xff",
    b"\x80",
    bytes(4),
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\0\0\xc0\x7f",
    bytes(8),
    b"\xff" * 8,
]
EDGE_CASE_BYTES += [b"\0\0\0\0\0\0\xf0\x7f", b"\0\0\0\0\0\0\xe0\x7f"]  # As float64: infinity, and 9e307.


def damaged(content, rng):
    """Return the text edited, or the bytes corrupted, in one to four places."""
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        content = (_edited if isinstance(content, str) else _corrupted)(content, rng)
    return content


def _edited(text, rng):
    """Change a word or a line, as a person or a script might."""
    if rng.random() < 0.7:
        pattern = rng.choice([r"[\w.+-]+", r"[\w.+-]+", r'"[^"\n]*"|\[[^][]*\]|\{[^{}]*\}|\S+', r"\W"])
        found = list(re.finditer(pattern, text)) or [re.match("", text)]
        word, new = rng.choice(found), rng.choice(EDGE_CASE_WORDS) if rng.random() < 0.8 else rng.choice(found)[0]
        return text[: word.start()] + new + text[word.end() :]
    lines = text.splitlines(keepends=True) or [""]
    at = rng.randrange(len(lines))
    lines[at] = rng.choice(["", lines[at] * 2, rng.choice(lines), "  " + lines[at], lines[at].lstrip()])
    return "".join(lines) if rng.random() < 0.8 else text[: rng.randint(0, len(text))]


def _corrupted(data, rng):
    """Corrupt bytes as a disk or a network might. Headers and indexes lie at the two ends, so those are hit most."""
    distance_from_end = int((len(data) + 1) ** rng.random()) - 1
    at = rng.choice([distance_from_end, len(data) - distance_from_end, rng.randint(0, len(data))])
    new, length = rng.choice(EDGE_CASE_BYTES), rng.choice([1, 4, 64, 4096])
    return rng.choice(
        [
            data[:at] + bytes(each ^ 1 << rng.randrange(8) for each in data[at : at + 1]) + data[at + 1 :],
            data[:at] + new + data[at + len(new) :],
            data[: at // 4 * 4] + new + data[at // 4 * 4 + len(new) :],
            data[:at] + rng.choice([bytes(length), rng.randbytes(length)]) + data[at + length :],
            rng.choice([data[:at], data[:at] + data[at + length :], data[:at] + rng.randbytes(length) + data[at:]]),
        ]
    )


@contextmanager
def resource_limits():
    """Limit memory and time inside the block. It is CPU time, so a busy machine changes nothing."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    handler = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail(f"still reading after {MAX_CPU_S} s"))
    resource.setrlimit(resource.RLIMIT_AS, (used + MAX_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGVTALRM, handler)
