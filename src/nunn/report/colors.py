"""The colours that all figures share. For signed values, orange is positive and blue negative."""

from typing import NamedTuple

Palette = tuple[tuple[int, int, int], ...]  # RGB for the minimum, the midpoint and the maximum.


class Theme(NamedTuple):
    series: tuple[str, ...]  # Okabe and Ito's, which colour-blind readers can distinguish.
    text: str
    muted: str
    faded: str  # For the curves of low ranks.
    border: str
    background: str
    page: str


LIGHT_THEME = Theme(
    ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430"),
    *("#1c2430", "#5b6675", "#a9b2bf", "#dfe4eb", "#ffffff", "#f4f6f9"),
)
DARK_THEME = Theme(
    ("#3590dc", "#f0762b", "#1fbf92", "#cc79a7", "#f0e442", "#a5dbfa", "#e8ecf2"),
    *("#e8ecf2", "#9aa6b6", "#566171", "#2b3442", "#181e28", "#0f131a"),
)
CLASS_COLORS, TEXT_COLOR, MUTED_COLOR = LIGHT_THEME.series, LIGHT_THEME.text, LIGHT_THEME.muted
NEGATIVE_COLOR, POSITIVE_COLOR = LIGHT_THEME.series[:2]
SIGNED_PALETTE: Palette = ((61, 155, 255), (16, 20, 28), (255, 176, 32))
SIGN_LEGEND = "Orange is positive, and blue is negative."
