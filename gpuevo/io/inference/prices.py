"""Giving the columns of a provider's price history their usual names."""

from collections.abc import Iterable

import pandas as pd

from gpuevo.io.names import bare
from gpuevo.text import format_list

PRICES = ("open", "high", "low", "close", "volume")
SPELLINGS = {
    "open": ("open", "openprice", "openingprice"),
    "high": ("high", "highprice"),
    "low": ("low", "lowprice"),
    "close": ("close", "closelast", "closeprice", "closingprice"),
    "volume": ("volume", "vol"),
    "adjusted": ("adjclose", "adjustedclose", "closeadj", "closeadjusted"),
}
# Only beside an open, a high and a low are these the close.
LOOSE_CLOSES = ("price", "last", "lastprice")


def price_columns(names: Iterable[str]) -> dict[str, str]:
    """Return the column that plays each part of a price history, with "adjusted" for an adjusted close."""
    spelled = [(name, bare(name)) for name in names]
    found: dict[str, str] = {}
    for part, spellings in SPELLINGS.items():
        if part == "close" and {"open", "high", "low"} <= found.keys():
            spellings += () if any(spelling in spellings for _, spelling in spelled) else LOOSE_CLOSES
        fitting = [name for name, spelling in spelled if spelling in spellings]
        if len(fitting) > 1 and part not in fitting:
            raise ValueError(f"any of {format_list(fitting)} could be the {part}; rename or remove all but one")
        if fitting:
            found[part] = part if part in fitting else fitting[0]
    return found


def with_price_names(
    values: dict[str, pd.Series], adjusted: bool | None, notes: list[str], doubts: list[str]
) -> dict[str, pd.Series]:
    """Return `values` with the prices first, under their usual names, and one close."""
    found = price_columns(values)
    prices = {part: values[name] for part, name in found.items()}
    if "adjusted" in found and "close" in found:
        plain, fitted = found["close"], found["adjusted"]
        if adjusted:
            factor = prices["adjusted"] / prices["close"].where(prices["close"] != 0)
            prices |= {part: prices[part] * factor for part in ("open", "high", "low") if part in prices}
            prices["close"] = prices["adjusted"]
            notes.append(f"close is {fitted!r}, not {plain!r}, and the other prices are scaled to match")
        else:
            notes.append(f"close is {plain!r}, not {fitted!r}")
            if adjusted is None:
                doubts.append(f"{notes[-1]}; --adjusted or --no-adjusted (adjusted=True or False) chooses")
    elif "adjusted" in found:
        if adjusted is False:
            raise ValueError(f"the only close is {found['adjusted']!r}; leave out --no-adjusted (adjusted=False)")
        prices["close"] = prices["adjusted"]
        notes.append(f"close is {found['adjusted']!r}")
    elif "close" in found:
        if found["close"] != "close":
            notes.append(f"close is {found['close']!r}")
        if adjusted:
            doubts.append(f"there is no adjusted close, so {found['close']!r} is used as it is")
    notes += [
        f"{part} is {name!r}" for part, name in found.items() if part in PRICES and part not in ("close", name.lower())
    ]
    others = {name: column for name, column in values.items() if name not in found.values()}
    return {part: prices[part] for part in PRICES if part in prices} | others
