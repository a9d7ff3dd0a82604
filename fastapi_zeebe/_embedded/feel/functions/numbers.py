"""Functions on numbers."""

import decimal
import math
import random
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from functools import partial

from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.functions.registry import built_in
from fastapi_zeebe._embedded.feel.temporal import Period
from fastapi_zeebe._embedded.feel.values import DECIMAL128, to_decimal

# Rounding and remainders are exact, so they need room for every digit of the largest number.
_WIDE = decimal.Context(prec=2 * DECIMAL128.Emax, traps=[decimal.InvalidOperation, decimal.DivisionByZero])
_MODES = ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "UNNECESSARY")


@built_in("decimal(n: number, scale: int, mode?: string)")
def _round(number: Decimal, scale: int = 0, mode: str = "HALF_EVEN") -> Decimal:
    if (mode := mode.upper()) not in _MODES:
        raise Failure(f"Illegal rounding mode. Must be one of: {', '.join(_MODES)}")
    exact = mode == "UNNECESSARY"
    rounded = number.quantize(Decimal((0, (1,), -scale)), None if exact else f"ROUND_{mode}", _WIDE)
    if exact and rounded != number:
        raise Failure("Rounding is necessary")
    return rounded


built_in("floor(n: number, scale?: int)")(partial(_round, mode="FLOOR"))
built_in("ceiling(n: number, scale?: int)")(partial(_round, mode="CEILING"))
built_in("round up(n: number, scale: int)")(partial(_round, mode="UP"))
built_in("round down(n: number, scale: int)")(partial(_round, mode="DOWN"))
built_in("round half up(n: number, scale: int)")(partial(_round, mode="HALF_UP"))
built_in("round half down(n: number, scale: int)")(partial(_round, mode="HALF_DOWN"))


def as_double(function: Callable[[Decimal], float], number: Decimal) -> Decimal:
    """Camunda takes roots, logarithms and exponentials in binary floating point."""
    result = function(number)
    if not math.isfinite(result):
        raise OverflowError
    return to_decimal(result)


built_in("sqrt(number: number)")(partial(as_double, math.sqrt))
built_in("log(number: number)")(partial(as_double, math.log))
built_in("exp(number: number)")(partial(as_double, math.exp))
built_in("abs(number/n: number)")(Decimal.copy_abs)
built_in("abs(number/n: days and time duration)")(timedelta.__abs__)


@built_in("abs(number/n: years and months duration)")
def _abs_period(period: Period) -> Period:
    return Period(abs(period.months))


@built_in("modulo(dividend: number, divisor: number)")
def _modulo(dividend: Decimal, divisor: Decimal) -> Decimal:
    return _WIDE.remainder(_WIDE.add(_WIDE.remainder(dividend, divisor), divisor), divisor)


@built_in("odd(number: number)")
def _odd(number: Decimal) -> bool:
    return _modulo(number, Decimal(2)) == 1


@built_in("even(number: number)")
def _even(number: Decimal) -> bool:
    return _modulo(number, Decimal(2)) == 0


@built_in("random number()")
def _random_number() -> Decimal:
    return to_decimal(random.random())
