"""Splits text into tokens.

FEEL is not LALR as it is written: names hold spaces, keywords can be names, and `]1..2[` is a range. The lexer decides
these cases from the previous token and the open brackets, which keeps the grammar small.
"""

import re
from dataclasses import dataclass
from functools import cache

from lark import Token

from fastapi_zeebe._embedded.feel.errors import FeelSyntaxError

_RESERVED = "null|true|false|function|in|return|then|else|satisfies|and|or"
_BLANK = r"(?:[\s\u180e\u200b\ufeff]|//[^\n]*|/\*.*?\*/)*+"
_LETTER = r"[\w$\u00a2-\u00a5\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e\u20a0-\u20c0]"
_END = rf"(?!{_LETTER})"
_WORD = rf"(?!\d){_LETTER}++"
_QUOTED = r"`[^`]+`"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_PLAIN_WORD = rf"(?!(?:{_RESERVED}|between|instance){_END}){_WORD}"
_WORDS = rf"{_PLAIN_WORD}(?: +{_PLAIN_WORD})*+"
_NAME = rf"(?!(?:{_RESERVED}){_END}){_WORD}|{_QUOTED}"
_TYPE = r"years and months duration|days and time duration|date and time"
_AFTER_OPERAND = rf"[,)\]}}=*/+]|!=|\Z|(?:and|or|in|then|else|return|satisfies){_END}"

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "'": "'", '"': '"', "\\": "\\"}
_PUNCTUATION = {
    "(": "_OPEN",
    ")": "_CLOSE",
    "[": "_OPEN_LIST",
    "]": "_CLOSE_LIST",
    "{": "_OPEN_CONTEXT",
    "}": "_CLOSE_CONTEXT",
    ",": "_COMMA",
    ":": "_COLON",
    ".": "_DOT",
    "..": "_DOTS",
    "@": "_AT",
    "?": "INPUT",
    "+": "PLUS",
    "-": "MINUS",
    "*": "TIMES",
    "/": "TIMES",
    "**": "POWER",
    "=": "EQUALS",
    "!=": "EQUALS",
    **dict.fromkeys(("<", "<=", ">", ">="), "ORDER"),
}
_OPERAND_ENDS = frozenset(
    {"NAME", "NUMBER", "STRING", "CONSTANT", "INPUT", "TYPE", "RANGE_END", "_CLOSE", "_CLOSE_LIST", "_CLOSE_CONTEXT"}
)

# What may come next, by place. A group's name is its token's type; a KEYWORD is named after its text.
_SYMBOL = r"(?P<SYMBOL>\.\.|\*\*|[<>!]=|[-+*/=<>()\[\]{},:.@?])"
_OPERAND = (
    rf"(?P<NUMBER>[0-9]+(?:\.[0-9]+)?|\.[0-9]+)|(?P<STRING>{_STRING})|(?P<CONSTANT>(?:null|true|false){_END})"
    rf"|(?P<KEYWORD>(?:if|function|for|some|every){_END})"
    rf"|(?P<CALLEE>(?:date and time|years and months duration|get or else|and|or|{_WORDS})(?=\s*\())"
    rf"|(?P<NAME>{_NAME})|{_SYMBOL}"
)
_PATTERNS = {
    "operand": _OPERAND,
    "operator": rf"(?P<KEYWORD>(?:and|or|in|between|then|else|return|satisfies|instance\s+of){_END})|{_SYMBOL}",
    "name": rf"(?P<NAME>time offset{_END}|{_NAME})",
    "type": rf"(?P<TYPE>{_TYPE}|{_WORD}|{_QUOTED})",
    "key": rf'(?P<KEY>{_STRING}|{_QUOTED}|[^"{{}}:,\[\]`]+)|{_SYMBOL}',
    "label": rf"(?P<KEY>(?:{_WORDS}|{_QUOTED})(?=\s*:))",
    "parameter": rf"(?P<KEY>{_WORDS}|{_QUOTED})|{_SYMBOL}",
    "blank": _BLANK,
    "iterator": rf"{_BLANK}(?:{_NAME}){_BLANK}in{_END}",
    "no operand": rf"{_BLANK}(?:{_AFTER_OPERAND})",
    "no condition": rf"{_BLANK}(?:[<>]|\.(?!\d)|(?!(?:and|or)\()(?:{_AFTER_OPERAND}))",
}


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[pattern], re.DOTALL)


def syntax_error(source: str, position: int, problem: str | None = None) -> FeelSyntaxError:
    line, column = source.count("\n", 0, position) + 1, position - source.rfind("\n", 0, position)
    rest = source[position : position + 20]
    problem = problem or (f"unexpected {rest!r}" if rest else "unexpected end of the expression")
    return FeelSyntaxError(f"{problem} at line {line}, column {column}")


def _unquote(text: str) -> str:
    if text[0] == '"':
        # Any other escape stays as it is written, which patterns such as "\d" rely on.
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text[1:-1], flags=re.DOTALL)
    return text[1:-1] if text[0] == "`" else text.strip()


@dataclass(slots=True)
class _Bracket:
    """A bracket that is open."""

    opener: Token
    place: str
    """What is expected after the opener and after each comma."""


class Lexer:
    """The lexer for one expression."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._position = 0
        self._place = "operand"
        self._tokens: list[Token] = []
        self._open = [_Bracket(Token("START", ""), "operand")]

    def tokens(self) -> list[Token]:
        while (start := self._skip_blanks()) < len(self._source):
            found = self._match(self._place) or (self._place == "label" and self._match("operand"))
            if not found:
                raise syntax_error(self._source, start)
            self._position = found.end()
            token = self._token(str(found.lastgroup), found[0], start)
            self._place = self._follow(token)
            self._tokens.append(token)
        for token, following in zip(self._tokens, self._tokens[1:], strict=False):
            if token.type == "_IN" and following.type in ("ORDER", "RANGE_START", "_OPEN"):
                token.type = "_IN_TEST"
        return self._tokens

    def _match(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self._source, self._position)

    def _skip_blanks(self) -> int:
        if blank := self._match("blank"):
            self._position = blank.end()
        if self._source.startswith("/*", self._position):
            raise syntax_error(self._source, self._position, "a comment is never closed")
        return self._position

    def _token(self, group: str, text: str, start: int) -> Token:
        if group == "SYMBOL":
            return Token(self._symbol_type(text), text, start)
        if group == "KEYWORD":
            return Token(self._keyword_type(text.split()[0]), text, start)
        return Token(group, _unquote(text), start)

    def _keyword_type(self, word: str) -> str:
        if word in ("for", "some", "every"):
            return "LOOP" if self._match("iterator") else "NAME"
        if word == "if" and self._match("no condition"):
            return "NAME"
        if word == "in" and self._open[-1].opener.type == "LOOP":
            return "_OVER"
        return f"_{word.upper()}"

    def _symbol_type(self, symbol: str) -> str:
        if self._open[-1].opener.type == "RANGE_START" and self._place == "operator":
            in_second_half = self._open[-1].place == "end"
            if in_second_half and (symbol in (")", "]") or (symbol == "[" and self._match("no operand"))):
                return "RANGE_END"
        if symbol == "]" and self._place != "operator" and not (self._tokens and self._tokens[-1].type == "_OPEN_LIST"):
            return "RANGE_START"
        return _PUNCTUATION[symbol]

    def _follow(self, token: Token) -> str:
        """Keep track of brackets, and say what is expected after this token."""
        bracket = self._open[-1]
        match token.type:
            case "_OPEN" | "_OPEN_LIST" | "_OPEN_CONTEXT" | "RANGE_START" | "LOOP":
                self._open.append(_Bracket(token, self._place_inside(token)))
                return self._open[-1].place
            case "_CLOSE" | "_CLOSE_LIST" | "_CLOSE_CONTEXT" | "RANGE_END" | "_RETURN" | "_SATISFIES":
                if len(self._open) > 1 and self._open.pop().place == "parameter":
                    return "operand"
            case "_DOTS" if bracket.opener.type in ("_OPEN", "_OPEN_LIST", "RANGE_START"):
                bracket.opener.type, bracket.place = "RANGE_START", "end"
            case "_COMMA" if bracket.place != "end":
                return bracket.place
            case "_DOT":
                return "name"
            case "_INSTANCE":
                return "type"
        return "operator" if token.type in _OPERAND_ENDS else "operand"

    def _place_inside(self, opener: Token) -> str:
        if opener.type == "_OPEN" and self._tokens:
            before = self._tokens[-1].type
            return {"_FUNCTION": "parameter", "CALLEE": "label", "NAME": "label"}.get(before, "operand")
        return {"_OPEN_CONTEXT": "key", "LOOP": "name"}.get(opener.type, "operand")
