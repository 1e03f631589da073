"""Reading an amount that is written in coins, exactly."""

import re

_NUMBER = re.compile(r"(-?)(0|[1-9][0-9]*)(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]{1,18}))?")
_MOST_DIGITS = 18


def fixed_point(text: str, decimals: int = 8) -> int | None:
    """The number times 10**`decimals`, as Core's ParseFixedPoint reads it.

    None if the text is no JSON number, or if the result is not whole or has more than 18 digits.
    """
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    sign, whole, fraction, power = match.groups("")
    digits = (whole + fraction).lstrip("0")
    significant = digits.rstrip("0")
    zeros = len(digits) - len(significant) if significant else len(fraction)
    exponent = int(power or 0) - len(fraction) + zeros + decimals
    if not 0 <= exponent < _MOST_DIGITS or len(significant) + exponent > _MOST_DIGITS:
        return None
    return int(sign + (significant or "0") + "0" * exponent)
