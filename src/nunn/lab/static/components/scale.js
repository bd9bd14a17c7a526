// A chart's axis: the mapping from values to pixels, and the ticks.

const MIN_LOG_RATIO = 8; // A log scale is used only for positive values that differ by more than this.

/** The axis runs between two pixels, with ticks about `spacing` pixels apart. */
export function createScale({ range, integer, log }, values, from, to, spacing) {
  const maxTickCount = Math.max(2, Math.abs(to - from) / spacing);
  const [minimum, maximum] = [Math.min(...values), Math.max(0, ...values)];
  const isLog = Boolean(log) && minimum > 0 && maximum > MIN_LOG_RATIO * minimum;
  const { low, high, ticks } = isLog
    ? computeLogTicks(minimum, maximum, maxTickCount)
    : computeLinearTicks(range, maximum, maxTickCount, integer);
  const normalize = isLog
    ? (value) => Math.log(value / low) / Math.log(high / low)
    : (value) => (value - low) / (high - low);
  return { ticks, isLog, toPixel: (value) => from + (to - from) * normalize(value) };
}

function computeLinearTicks(range, maximum, maxTickCount, integer) {
  let [low, high] = range ?? [0, maximum || 1];
  const minStep = Math.max((high - low) / maxTickCount, integer ? 1 : 0);
  const unit = 10 ** Math.floor(Math.log10(minStep));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= minStep * 0.999);
  if (!range) high = Math.ceil(high / step) * step;
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high + step / 1e6; count++) {
    ticks.push(count * step);
  }
  return { low, high, ticks };
}

function computeLogTicks(minimum, maximum, maxTickCount) {
  const factors = 3 * Math.log10(maximum / minimum) < maxTickCount + 1 ? [1, 2, 5] : [1];
  const candidates = [];
  for (let power = Math.floor(Math.log10(minimum)); !(candidates.at(-1) >= maximum); power++) {
    candidates.push(...factors.map((factor) => factor * 10 ** power));
  }
  const inRange = candidates.filter(
    (_, index) => !(candidates[index + 1] <= minimum || candidates[index - 1] >= maximum),
  );
  const stride = Math.ceil(inRange.length / (maxTickCount + 3));
  return {
    low: inRange[0],
    high: inRange.at(-1),
    ticks: inRange.filter((_, index) => index % stride === 0),
  };
}
