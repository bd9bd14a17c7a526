// Number formatting.

const replaceHyphens = (text) => text.replaceAll("-", "−");

export const formatFixed = (value, digits = 2) =>
  replaceHyphens(value.toFixed(digits).replace(/^-(?=[0.]*$)/, ""));

/** Formats with `digits` significant digits, at any magnitude. */
export function formatSignificant(value, digits = 3) {
  if (value === 0) return "0";
  if (Math.abs(value) >= 10 ** digits && Math.abs(value) < 1e9)
    return replaceHyphens(formatInteger(Math.round(value)));
  const isTiny = Math.abs(value) < 1e-4;
  return replaceHyphens(isTiny ? value.toExponential(digits - 2) : value.toPrecision(digits));
}

export const formatPercent = (fraction, digits = 1) => `${formatFixed(100 * fraction, digits)}%`;
export const formatInteger = (value) => value.toLocaleString("en");
export const parenthesizeNegative = (text) => (text.startsWith("−") ? `(${text})` : text);
export const formatTopology = (sizes) => sizes.join("–");

export const formatFileSize = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${formatFixed(bytes / 1e6, 1)} MB`;
