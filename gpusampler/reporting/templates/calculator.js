"use strict";
(() => {
  const data = JSON.parse(document.getElementById("grades").textContent);
  const form = document.getElementById("calculator");
  const { sex, age, time, race } = form.elements;

  function clock(seconds) {
    const whole = Math.round(seconds);
    const two = (value) => String(Math.floor(value)).padStart(2, "0");
    return `${Math.floor(whole / 3600)}:${two((whole / 60) % 60)}:${two(whole % 60)}`;
  }

  // 3:30 is h:mm or mm:ss, whichever is nearer to the race's times.
  function readTime(text) {
    const match = /^(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?$/.exec(text.trim());
    if (!match) throw new RangeError(`Write the time as h:mm:ss, such as ${clock(data.typical)}.`);
    const [first, second, third, fraction] = match.slice(1).map((part) => Number(part ?? 0));
    if (match[3]) return 3600 * first + 60 * second + third + fraction;
    const seconds = 60 * first + second + fraction;
    return seconds < data.typical / Math.sqrt(60) ? 60 * seconds : seconds;
  }

  function readAge(text) {
    if (!data.ageName) return data.ages[0];
    if (data.wholeYears && !/^\d\d?$/.test(text.trim())) throw new RangeError("Write the age in whole years.");
    if (!/^-?(\d+(\.\d*)?|\.\d+|\d+(:[0-5]\d){1,2})$/.test(text.trim())) {
      throw new RangeError(`Write ${data.ageName} as a number.`);
    }
    return text.split(":").reduce((total, part) => 60 * total + Number(part), 0);
  }

  function unpack(secondDifferences) {
    let slope = 0;
    let value = 0;
    return secondDifferences.map((each) => (value += slope += each));
  }

  function interpolate(x, xs, ys) {
    const right = xs.findIndex((each) => each >= x);
    if (right <= 0) return ys.at(right);
    return ys[right] - ((ys[right] - ys[right - 1]) * (xs[right] - x)) / (xs[right] - xs[right - 1]);
  }

  function grade() {
    const field = data.fields[race.selectedIndex];
    const [given, seconds, ages] = [readAge(age.value), readTime(time.value), data.ages];
    const nearest = ages.findIndex((each, at) => !(given > (each + ages[at + 1]) / 2));
    const kind = sex.selectedIndex * ages.length + nearest;
    if (!field.graded[kind]) throw new RangeError("The fit has no runners in this group.");
    const [fastest, slowest] = [Math.ceil(field.seconds[0]), Math.floor(field.seconds.at(-1))];
    if (seconds < fastest || seconds > slowest) {
      throw new RangeError(`Give a time from ${clock(fastest)} to ${clock(slowest)}.`);
    }
    const at = (rows) => interpolate(seconds, field.seconds, unpack(rows[kind]));
    const graded = at(field.graded) / 10;
    const percentile = interpolate(graded, field.steps, field.percentiles);
    const digits = Math.min(percentile, 100 - percentile) < 1 ? 2 : 1;
    const beyond = given < ages[0] || given > ages.at(-1);
    return {
      position: percentile,
      percentile: percentile < 0.005 ? "< 0.01" : percentile >= 99.995 ? "> 99.99" : percentile.toFixed(digits),
      standing: "per cent of comparable runners finish ahead",
      graded: clock(graded),
      interval: `90% interval ${clock(graded - at(field.below))} to ${clock(graded + at(field.above))}`,
      remark: beyond ? `Graded at ${ages[nearest]}, the nearest that the fit covers.` : "",
    };
  }

  function show() {
    let result;
    try {
      result = grade();
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      result = { percentile: "–", graded: "–", remark: error.message };
    }
    for (const name of ["percentile", "standing", "graded", "interval", "remark"]) {
      document.getElementById(name).textContent = result[name] ?? "";
    }
    const marker = document.getElementById("marker");
    marker.hidden = result.position === undefined;
    marker.style.left = `${result.position ?? 0}%`;
  }

  sex.selectedIndex = data.example.sex;
  age.value = Number(data.example.age.toPrecision(6));
  time.value = clock(60 * Math.round(data.typical / 60) || data.typical);
  form.addEventListener("input", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
})();
