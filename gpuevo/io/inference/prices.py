"""Mapping the column names of data providers' price histories to open, high, low, close and volume."""

from collections.abc import Iterable

import pandas as pd

from gpuevo.io.names import alphanumeric_name
from gpuevo.text import format_list

OHLCV = ("open", "high", "low", "close", "volume")
ALIASES = {
    "open": ("open", "openprice", "openingprice"),
    "high": ("high", "highprice"),
    "low": ("low", "lowprice"),
    "close": ("close", "closelast", "closeprice", "closingprice"),
    "volume": ("volume", "vol"),
    "adjusted": ("adjclose", "adjustedclose", "closeadj", "closeadjusted"),
}
# Only beside an open, a high and a low are these the close.
FALLBACK_CLOSE_NAMES = ("price", "last", "lastprice")


def price_columns(names: Iterable[str]) -> dict[str, str]:
    """Return the column for each role in a price history, with "adjusted" for an adjusted close."""
    keys = [(name, alphanumeric_name(name)) for name in names]
    found: dict[str, str] = {}
    for role, aliases in ALIASES.items():
        absent = not any(key in aliases for _, key in keys)
        if absent and role == "close" and {"open", "high", "low"} <= found.keys():
            aliases = FALLBACK_CLOSE_NAMES
        matches = [name for name, key in keys if key in aliases]
        if len(matches) > 1 and role not in matches:
            raise ValueError(f"any of {format_list(matches)} could be the {role}; rename or remove all but one")
        if matches:
            found[role] = role if role in matches else matches[0]
    return found


def with_price_names(
    values: dict[str, pd.Series], adjusted: bool | None, notes: list[str], warnings: list[str]
) -> dict[str, pd.Series]:
    """Return `values` with the prices first, under their standard names, and one close."""
    found = price_columns(values)
    prices = {role: values[name] for role, name in found.items()}
    if "adjusted" in found and "close" in found:
        close, adjusted_close = found["close"], found["adjusted"]
        if adjusted:
            factor = prices["adjusted"] / prices["close"].where(prices["close"] != 0)
            prices |= {role: prices[role] * factor for role in ("open", "high", "low") if role in prices}
            prices["close"] = prices["adjusted"]
            notes.append(f"close is {adjusted_close!r}, not {close!r}, and the other prices are scaled to match")
        else:
            notes.append(f"close is {close!r}, not {adjusted_close!r}")
            if adjusted is None:
                warnings.append(f"{notes[-1]}; --adjusted or --no-adjusted (adjusted=True or False) chooses")
    elif "adjusted" in found:
        if adjusted is False:
            raise ValueError(f"the only close is {found['adjusted']!r}; leave out --no-adjusted (adjusted=False)")
        prices["close"] = prices["adjusted"]
        notes.append(f"close is {found['adjusted']!r}")
    elif "close" in found:
        if found["close"] != "close":
            notes.append(f"close is {found['close']!r}")
        if adjusted:
            warnings.append(f"there is no adjusted close, so {found['close']!r} is used as it is")
    notes += [
        f"{role} is {name!r}" for role, name in found.items() if role in OHLCV and role not in ("close", name.lower())
    ]
    others = {name: column for name, column in values.items() if name not in found.values()}
    return {role: prices[role] for role in OHLCV if role in prices} | others
