"use strict";
{
  const plan = ({ target, unit, by }, data) => {
    const finish = readTime(target.value, data.typical);
    if (finish < data.fastest) throw new RangeError(`A finish in ${clock(finish)} is faster than any human.`);
    const shares = data.shares.map((each) => interpolate(finish, data.finishes, each));
    const pattern = shares.indexOf(Math.max(...shares));
    const { names, km, elapsed } = data.rows[by.value === "mat" ? "mat" : unit.value];
    const rows = elapsed[pattern].map((share, at, all) => {
      const pace = (finish * (share - (all[at - 1] ?? 0))) / (km[at] - (km[at - 1] ?? 0));
      return [names[at], shortClock(pace * data.unitKm[unit.value]), clock(finish * share)];
    });
    const end = finish < data.finishes[0] ? "fastest" : finish > data.finishes.at(-1) ? "slowest" : "";
    return {
      pattern: data.names[pattern],
      share: `is run by ${Math.round(100 * shares[pattern])}% of the ${end ? `${end} runners` : "runners who reach this time"}.`,
      splits: { header: ["Stretch", `Pace per ${unit.selectedOptions[0].text}`, "Time at its end"], rows },
      understood: `Read as: a finish in ${clock(finish)}.`,
      remark: end && "No runner in the fit had such a time.",
    };
  };

  calculator("plan", plan, ({ target }, data) => {
    const step = data.example > 7200 ? 300 : 60;
    target.value = clock(step * Math.ceil(data.example / step));
  });
}
