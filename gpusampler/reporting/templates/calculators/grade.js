"use strict";
{
  const readAge = (text, data) => {
    if (!data.ageName) return data.ages[0];
    if (data.wholeYears && !/^\d\d?$/.test(text)) throw new RangeError("Write the age in whole years.");
    if (!/^-?(\d+(\.\d*)?|\.\d+|\d+(:[0-5]\d){1,2})$/.test(text)) {
      throw new RangeError(`Write ${data.ageName} as a number.`);
    }
    return text.split(":").reduce((total, part) => 60 * total + Number(part), 0);
  };

  const grade = ({ sex, age, time, race }, data) => {
    const [field, ages] = [data.fields[race.selectedIndex], data.ages];
    const [given, seconds] = [readAge(age.value.trim(), data), readTime(time.value, data.typical)];
    const nearest = ages.findIndex((each, at) => !(given > (each + ages[at + 1]) / 2));
    const kind = sex.selectedIndex * ages.length + nearest;
    if (!field.graded[kind]) throw new RangeError("The fit has no runners in this group.");
    if (seconds < data.fastest?.[sex.selectedIndex][given]) {
      throw new RangeError(`${clock(seconds)} is faster than the record for this sex and age.`);
    }
    const [fastest, slowest] = [Math.ceil(field.seconds[0]), Math.floor(field.seconds.at(-1))];
    if (seconds < fastest || seconds > slowest) {
      throw new RangeError(`Give a time from ${clock(fastest)} to ${clock(slowest)}.`);
    }
    const at = (rows) => interpolate(seconds, field.seconds, unpack(rows[kind]));
    const graded = at(field.graded) / 10;
    const percentile = interpolate(graded, field.steps, field.percentiles);
    const digits = Math.min(percentile, 100 - percentile) < 1 ? 2 : 1;
    const beyond = given < ages[0] || given > ages.at(-1);
    const entries = [data.sexName && sex.value, data.ageName && `${data.ageName.toLowerCase()} ${given}`];
    return {
      marker: ({ style }) => Object.assign(style, { display: "block", left: `${percentile}%` }),
      percentile: percentile < 0.005 ? "< 0.01" : percentile >= 99.995 ? "> 99.99" : percentile.toFixed(digits),
      standing: "per cent of comparable runners finish ahead",
      graded: clock(graded),
      interval: `90% interval ${clock(graded - at(field.below))} to ${clock(graded + at(field.above))}`,
      understood: `Read as: ${[...entries, clock(seconds)].filter(Boolean).join(", ")}.`,
      remark: beyond ? `Graded at ${ages[nearest]}, the nearest that the fit covers.` : "",
    };
  };

  calculator("grade", grade, ({ sex, age, time }, { example, typical }) => {
    sex.selectedIndex = example.sex;
    age.value = Number(example.age.toPrecision(6));
    time.value = clock(60 * Math.round(typical / 60) || typical);
  });
}
