"""Amounts, which Stripe gives in each currency's smallest unit."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

# Stripe's own list, not ISO 4217's: ISK and UGX have no decimals, yet its API counts them in hundredths.
_DECIMALS = {
    **dict.fromkeys(["bif", "clp", "djf", "gnf", "jpy", "kmf", "krw", "mga", "pyg", "rwf", "vnd", "vuv"], 0),
    **dict.fromkeys(["xaf", "xof", "xpf"], 0),
    **dict.fromkeys(["bhd", "jod", "kwd", "omr", "tnd"], 3),
}


def written(amount: int, currency: str) -> str:
    return f"{Decimal(amount).scaleb(-_DECIMALS.get(currency, 2)):f}"


def totals(amounts: Iterable[tuple[int, str]]) -> dict[str, str]:
    """A sum for each currency."""
    sums: Counter[str] = Counter()
    for amount, currency in amounts:
        sums[currency] += amount
    return {currency.upper(): written(sums[currency], currency) for currency in sorted(sums)}
