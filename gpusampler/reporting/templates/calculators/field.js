"use strict";
{
  // Only a screenful of rows is ever in the document, which is what keeps a large field quick on a phone.
  const [FIRST_ROWS, MORE_ROWS, MOST_PRINTED] = [25, 200, 3000];
  const UNACCENTED = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th" };
  let [shown, matches, foldedNames] = [FIRST_ROWS, [], undefined];

  // "O'Brien" is found by "obrien", and "Müller" by "muller".
  const fold = (text) =>
    text
      .toLowerCase()
      .normalize("NFKD")
      .replace(/[\u0300-\u036f'’]/g, "")
      .replace(/[øłđðıßæœþ]/g, (letter) => UNACCENTED[letter]);
  const bareBib = (text) => text.toLowerCase().replace(/^#?0*/, "");

  /** Every word must be in the name, or be the bib. */
  const matching = (fields, data) => {
    let rows = [...data.rank.keys()];
    for (const name of ["race", "sex", "band"]) {
      const chosen = fields[name].selectedIndex - 1;
      if (chosen >= 0) rows = rows.filter((at) => data[name][at] === chosen);
    }
    for (const word of fold(fields.search.value).split(/[\s,]+/).filter(Boolean)) {
      foldedNames ??= data.name?.map(fold) ?? [];
      const bib = /\d/.test(word) && data.bib && bareBib(word);
      rows = rows.filter((at) => foldedNames[at]?.includes(word) || (bib && bareBib(data.bib[at]) === bib));
    }
    return rows;
  };

  const runnerAt = (data, at) => ({
    ...(data.choices.race.length > 1 && { Race: data.choices.race[data.race[at]] }),
    Place: String(data.rank[at] || ""),
    ...(data.name && { Name: data.name[at] }),
    ...(data.bib && { Bib: data.bib[at] }),
    Sex: data.choices.sex[data.sex[at]] ?? "",
    Band: data.choices.band[data.band[at]] ?? "",
    "Place in band": String(data.bandRank[at] || ""),
    Time: clock(data.finish[at]),
    "Graded time": data.graded[at] ? clock(data.graded[at]) : "",
  });

  const rowOf = (runner) => {
    const group = `${runner.Sex} ${runner.Band}`.trim();
    const standing = runner["Place in band"] ? `no. ${runner["Place in band"]} in ${group}` : group;
    const bib = runner.Bib && `bib ${runner.Bib}`;
    const [text, ...details] = [runner.Name, bib, standing, runner.Race].filter(Boolean);
    return [runner.Place || "–", { text: text ?? "", detail: details.join(" · ") }, runner.Time, runner["Graded time"] || "–"];
  };

  const field = (fields, data) => {
    matches = matching(fields, data);
    fields.more.hidden = matches.length <= shown;
    if (!matches.length) return { understood: "Nobody matches. Try a part of the name, or the whole bib." };
    const [some, all] = [Math.min(shown, matches.length), matches.length].map((n) => n.toLocaleString("en"));
    const rows = matches.slice(0, shown).map((at) => rowOf(runnerAt(data, at)));
    return {
      runners: { header: ["Place", "Runner", "Time", "Graded"], rows },
      understood: `${some === all ? all : `The first ${some} of ${all}`} ${all === "1" ? "finisher" : "finishers"}, by graded time.`,
    };
  };

  calculator("field", field, (fields, data) => {
    const form = fields.more.form;
    const show = (count) => {
      shown = count;
      form.dispatchEvent(new Event("input"));
    };
    for (const name of ["search", "race", "sex", "band"]) {
      fields[name].addEventListener("input", () => (shown = FIRST_ROWS));
    }
    fields.more.addEventListener("click", () => show(shown + MORE_ROWS));
    addEventListener("beforeprint", () => {
      const before = shown;
      show(Math.max(shown, MOST_PRINTED));
      addEventListener("afterprint", () => show(before), { once: true });
    });
    form.querySelector("table").allValues = () => {
      const runners = matches.map((at) => runnerAt(data, at));
      return [Object.keys(runners[0]), ...runners.map(Object.values)];
    };
  });
}
