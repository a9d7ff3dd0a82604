"""Parses tokens into a syntax tree."""

from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedToken
from lark.lexer import Lexer as LarkLexer

from fastapi_zeebe._embedded.feel.errors import MAX_SOURCE_LENGTH, FeelSyntaxError
from fastapi_zeebe._embedded.feel.lexer import Lexer, syntax_error

Node = Tree[Any]

# Lark resolves a conflict by shifting, so `else`, `return` and a bare `in` take all that follows, as in Camunda.
_GRAMMAR = """
start: expression (_COMMA expression)*

?expression: disjunction
    | _IF expression _THEN expression _ELSE expression -> conditional
    | LOOP iterator (_COMMA iterator)* _RETURN expression -> mapping
    | LOOP iterator (_COMMA iterator)* _SATISFIES expression -> quantifier
    | _FUNCTION _OPEN (KEY (_COMMA KEY)*)? _CLOSE expression -> function
iterator: NAME _OVER sum (_DOTS sum)?

?disjunction: conjunction (_OR conjunction)*
?conjunction: comparison (_AND comparison)*
?comparison: sum
    | test
    | sum (EQUALS | ORDER) sum -> comparison
    | sum _BETWEEN sum _AND sum -> between
    | sum _INSTANCE TYPE -> instance_of
    | sum _IN expression -> membership
    | sum _IN_TEST test -> membership
    | sum _IN_TEST _OPEN expression (_COMMA expression)* _CLOSE -> membership
?test: ORDER sum -> order_test
    | RANGE_START sum _DOTS sum RANGE_END -> range_test

?sum: product ((PLUS | MINUS) product)*
?product: power (TIMES power)*
?power: signed (POWER signed)*
?signed: value
    | MINUS signed -> negation

?value: NUMBER -> number
    | STRING -> string
    | CONSTANT -> constant
    | NAME -> name
    | INPUT -> input
    | _AT STRING -> temporal
    | _OPEN expression _CLOSE
    | _OPEN_LIST (expression (_COMMA expression)*)? _CLOSE_LIST -> list
    | _OPEN_CONTEXT (entry (_COMMA entry)*)? _CLOSE_CONTEXT -> context
    | (CALLEE | NAME) arguments -> call
    | value _DOT NAME arguments -> method_call
    | value _DOT NAME -> path
    | value _OPEN_LIST expression _CLOSE_LIST -> filter
arguments: _OPEN (expression (_COMMA expression)* | entry (_COMMA entry)*)? _CLOSE
entry: KEY _COLON expression

%declare NUMBER STRING CONSTANT NAME CALLEE KEY TYPE INPUT LOOP RANGE_START RANGE_END
%declare PLUS MINUS TIMES POWER EQUALS ORDER _COMMA _COLON _DOT _DOTS _AT
%declare _OPEN _CLOSE _OPEN_LIST _CLOSE_LIST _OPEN_CONTEXT _CLOSE_CONTEXT
%declare _IF _THEN _ELSE _OVER _RETURN _SATISFIES _FUNCTION _OR _AND _BETWEEN _INSTANCE _IN _IN_TEST
"""


class _Tokens(LarkLexer):
    """The adapter that lets Lark use our lexer."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, source: str) -> Any:  # type: ignore[override]
        return iter(Lexer(source).tokens())


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer=_Tokens)


def read(source: str) -> list[Node]:
    """Parse one or more comma-separated expressions. Raises `FeelSyntaxError`."""
    if len(source) > MAX_SOURCE_LENGTH:
        raise FeelSyntaxError(f"the expression is longer than the limit of {MAX_SOURCE_LENGTH:,} characters")
    try:
        return _parser().parse(source).children  # type: ignore[return-value]
    except UnexpectedToken as error:
        token: Token = error.token
        raise syntax_error(source, len(source) if token.type == "$END" else token.start_pos or 0) from None
