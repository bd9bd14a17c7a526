// Colormaps that remain legible with the common color vision deficiencies.

/** Returns a function from 0..1 to [red, green, blue], through evenly spaced stops. */
function createColormap(...hexes) {
  const stops = hexes.map((hex) =>
    [1, 3, 5].map((offset) => parseInt(hex.slice(offset, offset + 2), 16)),
  );
  return (fraction) => {
    const position = Math.min(Math.max(fraction, 0), 1) * (stops.length - 1);
    const index = Math.min(Math.floor(position), stops.length - 2);
    const [from, to] = stops.slice(index);
    return from.map((value, channel) =>
      Math.round(value + (to[channel] - value) * (position - index)),
    );
  };
}

export const greyColormap = createColormap("#000000", "#ffffff");
export const activationColormap = createColormap("#1d2540", "#8a6a35", "#ffc23d", "#fffbe8");
export const signedColormap = createColormap(
  "#7cc4ff",
  "#2470d0",
  "#142c55",
  "#0b0f1e",
  "#47320f",
  "#c47c08",
  "#ffcf5e",
);
export const viridis = createColormap(
  "#440154",
  "#414487",
  "#2a788e",
  "#22a884",
  "#7ad151",
  "#fde725",
);

export const toCssColor = (color) => `rgb(${color})`;
