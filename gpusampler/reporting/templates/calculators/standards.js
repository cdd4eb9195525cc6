"use strict";
{
  const [LEAST_SHARE, MOST_SHARE] = [0.001, 0.99];
  const count = (value) => Math.round(value).toLocaleString("en");
  const percent = (share) => `${Number((100 * share).toPrecision(4))}%`;
  let bySize = false; // which of the two was typed last

  const readCount = (text, what) => {
    const digits = text.trim().replace(/[,.\s'](?=\d{3}(\D|$))/g, "");
    if (!/^0*[1-9]\d*$/.test(digits)) throw new RangeError(`Write the ${what} as a whole number.`);
    return Number(digits);
  };

  // As for the command, 0.1 is 10%. So is 10, which could be nothing else.
  const readShare = (text) => {
    const [, amount, sign] = /^(\d+\.?\d*|\.\d+) ?(%?)$/.exec(text.trim().replace(",", ".")) ?? [];
    if (!amount) throw new RangeError("Write the share as a percentage, such as 10%.");
    return sign || amount >= 1 ? amount / 100 : Number(amount);
  };

  const standards = ({ top, size, applicants }, data) => {
    const untouched = applicants.value === count(data.field); // the mean of several years is no whole number
    const field = untouched ? data.field : readCount(applicants.value, "applicants");
    const share = bySize ? readCount(size.value, "runners to admit") / field : readShare(top.value);
    if (bySize) top.value = percent(share);
    else size.value = count(share * field);
    if (share < LEAST_SHARE || share > MOST_SHARE) {
      throw new RangeError(`Admit from ${percent(LEAST_SHARE)} to ${percent(MOST_SHARE)} of the applicants.`);
    }
    let [admitted, anyThin] = [0, false];
    const cellOf = (group) => {
      if (!group) return "";
      const times = unpack(group.times).map((tenths) => tenths / 10);
      const exact = interpolate(Math.log(share / (1 - share)), data.logOdds, times);
      const rounded = data.roundTo * Math.round(exact / data.roundTo);
      const own = 1 / (1 + Math.exp(-interpolate(rounded, times, data.logOdds)));
      admitted += (own * group.runners * field) / data.field;
      if (group.runners * Math.min(own, 1 - own) >= data.fewest) return clock(rounded);
      anyThin = true;
      return { text: `* ${clock(rounded)}`, values: { "": clock(rounded), note: "few runners" } };
    };
    const rows = data.rows.map(([name, ...groups]) => [name, ...groups.map(cellOf)]);
    const step = data.roundTo === 60 ? "minute" : `${data.roundTo} seconds`;
    return {
      times: { header: data.header, rows },
      thin: anyThin ? "* Few runners: this time rests on the curves, and not on the band's own results." : "",
      understood:
        `Read as: the top ${percent(share)} of every group. Rounded to the nearest ${step}, these times ` +
        `admit about ${count(admitted)} of ${count(field)}. A runner qualifies by matching or beating their time.`,
    };
  };

  calculator("standards", standards, ({ top, size, applicants }, data) => {
    top.value = percent(data.top);
    applicants.value = count(data.field);
    top.addEventListener("input", () => (bySize = false));
    size.addEventListener("input", () => (bySize = true));
  });
}
