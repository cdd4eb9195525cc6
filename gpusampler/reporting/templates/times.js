// Times as people type them, and as the pages show them.

const twoDigits = (value) => String(Math.floor(value)).padStart(2, "0");

/** Seconds as h:mm:ss. */
function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 3600)}:${twoDigits((whole / 60) % 60)}:${twoDigits(whole % 60)}`;
}

/** Seconds as m:ss, for a pace or a margin; from an hour on, as h:mm:ss. */
const shortClock = (seconds) => clock(seconds).replace(/^0:0?/, "");

/**
 * The twin of `parse_time`. `typical` is the usual time there, in seconds: it settles whether 3:50 is h:mm or
 * mm:ss. A RangeError says what is wrong.
 */
function readTime(typed, typical) {
  const text = typed
    .normalize("NFKC")
    .trim()
    .toLowerCase()
    .replaceAll(",", ".")
    .replace(/^=?['"](.*?)"?$/, "$1")
    .replace(/\b(12|0?[1-5])(:\d\d:\d\d) ?am$/, (_, hours, rest) => (hours % 12) + rest);
  let { seconds, twoParts } = readClock(text) ?? readPair(text) ?? {};
  if (twoParts && seconds < typical / Math.sqrt(60)) seconds *= 60;
  if (/^\+?(\d+\.?\d*|\.\d+)(e\d+)?$/.test(text)) seconds = Number(text);
  if (!(seconds > 0)) throw new RangeError(`Write the time as h:mm:ss, such as ${clock(typical)}.`);
  if (!(typical / 4 < seconds && seconds < typical * 5)) {
    throw new RangeError(
      `${typed.trim()} is read as ${clock(seconds)}, where the usual time is about ${clock(typical)}. Write h:mm:ss.`,
    );
  }
  return seconds;
}

function readClock(text) {
  for (const [index, spelling] of SYNTAX.clocks.entries()) {
    const parts = new RegExp(spelling).exec(text)?.groups;
    if (!parts) continue;
    const amounts = Object.entries(parts).map(([part, amount]) => SYNTAX.partSeconds[part] * (amount ?? 0));
    return { seconds: amounts.reduce((sum, each) => sum + each), twoParts: index === SYNTAX.twoParts };
  }
}

/** Of "3:45:12 (3:44:10)" the net time, which is the shorter. */
function readPair(text) {
  const parts = new RegExp(SYNTAX.pair).exec(text)?.groups;
  const [first, second] = [readClock(parts?.first ?? ""), readClock(parts?.second ?? "")];
  const isNet = second?.seconds < first?.seconds && second.seconds > SYNTAX.leastNetShare * first.seconds;
  return isNet ? { ...first, seconds: second.seconds } : first;
}
