"""Functions that take a regular expression, in Java's dialect.

`regex` is used over `re` for its time limit, and because it knows Java's properties, nested sets and named groups.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.feel.errors import MAX_PATTERN_SECONDS, Failure, FeelError, check_string_length
from fastapi_zeebe._embedded.feel.functions.registry import built_in

if TYPE_CHECKING:
    from regex import Match, Pattern

_MAX_LENGTH = 10_000
_MAX_EXPANDED_LENGTH = 100_000
# In Java these classes hold ASCII only.
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\x20\t-\r"}
_POSIX = ("Lower", "Upper", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit", "Space")
_ESCAPE = (
    r"(?s)\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\p\{(?P<property>\w+)\}|\\k<(?P<group>\w+)>|\\(?P<letter>.)"
    r"|(?P<doubled>--|~~|\|\|(?=[^\[\]]*\]))"
)
_REFERENCE = r"(?s)\\(?P<literal>.)|\$(?P<number>[0-9]+)|\$\{(?P<name>\w+)\}|[$\\]"


def _translate(escape: re.Match[str]) -> str:
    if escape["quoted"] is not None:
        return re.escape(escape["quoted"])
    if escape["property"] in _POSIX:
        return rf"[{escape[0]}&&\x00-\x7f]"
    if doubled := escape["doubled"]:  # Operators on sets to `regex`, plain characters to Java.
        return "\\".join(doubled)
    if escape["group"]:
        return f"(?P={escape['group']})"
    letter = escape["letter"] or ""
    if letter.lower() in _CLASSES:
        return f"[{'^' * letter.isupper()}{_CLASSES[letter.lower()]}]"
    return {"z": r"\Z", "Z": r"(?=\n?\Z)"}.get(letter, escape[0])


def _expanded_length(pattern: str) -> int:
    """About how long the pattern is with each `{n}` written out, which is what compiling it does."""
    lengths, last = [0], 0
    for part in re.finditer(r"(?s)\\.|\[(?:\\.|[^\\\[\]])*+\]|\{(\d{1,9})|.", pattern):
        if part[0] == "(":
            lengths.append(0)
        elif part[1]:
            lengths[-1] += last * int(part[1])
            last *= int(part[1]) + 1
        elif part[0] != "}":
            last = lengths.pop() if part[0] == ")" and len(lengths) > 1 else 1
            lengths[-1] += last
    return sum(lengths)


@lru_cache(maxsize=256)
def _compile(pattern: str, flags: str) -> "Pattern[str]":
    import regex  # Few models need it, and it is slow to import.

    if len(pattern) > _MAX_LENGTH or _expanded_length(pattern) > _MAX_EXPANDED_LENGTH:
        raise FeelError(
            f"A pattern is past the limit of {_MAX_LENGTH:,} characters, or {_MAX_EXPANDED_LENGTH:,} expanded"
        )
    inline = "".join(flag for flag in "smix" if flag in flags)
    try:
        return regex.compile(f"(?V1{inline}-f)" + re.sub(_ESCAPE, _translate, pattern))
    except regex.error:
        raise Failure("Invalid pattern") from None


def _find(text: str, pattern: str, flags: str = "") -> Iterator["Match[str]"]:
    try:
        yield from _compile(pattern, flags).finditer(text, timeout=MAX_PATTERN_SECONDS)
    except TimeoutError:
        raise FeelError(f"A pattern takes longer to match than the limit of {MAX_PATTERN_SECONDS} second") from None


def _expand(replacement: str, match: "Match[str]") -> str:
    def resolve(reference: re.Match[str]) -> str:
        if reference["literal"]:
            return reference["literal"]
        if reference["name"] in match.re.groupindex:
            return match[reference["name"]] or ""
        digits = reference["number"] or ""
        for length in range(min(len(digits), 3), 0, -1):  # With two groups, `$12` is the first and then a "2".
            if int(digits[:length]) <= match.re.groups:
                return (match[int(digits[:length])] or "") + digits[length:]
        raise Failure("Invalid replacement")

    check_string_length(replacement.count("$") * len(match[0]))
    return re.sub(_REFERENCE, resolve, replacement)


@built_in("matches(input: string, pattern: string, flags?: string)")
def _matches(text: str, pattern: str, flags: str = "") -> bool:
    return next(_find(text, pattern, flags), None) is not None


@built_in("extract(input/string: string, pattern: string)")
def _extract(text: str, pattern: str) -> list[str]:
    return [match[0] for match in _find(text, pattern)]


@built_in("replace(input: string, pattern: string, replacement: string, flags?: string)")
def _replace(text: str, pattern: str, replacement: str, flags: str = "") -> str:
    parts, position, length = [], 0, 0
    for match in _find(text, pattern, flags):
        parts.append(text[position : match.start()] + _expand(replacement, match))
        position, length = match.end(), length + len(parts[-1])
        check_string_length(length)
    return "".join(parts) + text[position:]


@built_in("split(string: string, delimiter: string)")
def _split(text: str, delimiter: str) -> list[str]:
    parts, position = [], 0
    for match in _find(text, delimiter):
        if match.end() > 0:  # Java makes no part before an empty match at the start.
            parts.append(text[position : match.start()])
            position = match.end()
    return [*parts, text[position:]]
