// The twin of `predict` for one runner. Each function names the Python that it follows.
"use strict";
{
  const ENDS = 1.6448536; // the normal score of the ends of a 90% interval
  const NEGLIGIBLE = Math.log(1e-4); // against the likeliest cluster
  const sum = (values) => values.reduce((total, each) => total + each, 0);
  const dot = (a, b) => a.reduce((total, each, at) => total + each * b[at], 0);
  const steps = (values) => values.map((each, at) => each - (values[at - 1] ?? 0));
  const fastest = (km) => 125 * km ** 1.06;

  /** Abramowitz and Stegun 26.2.17. */
  const normal = (z) => {
    const t = 1 / (1 + 0.2316419 * Math.abs(z));
    const ratio = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    const tail = (ratio * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI);
    return z < 0 ? tail : 1 - tail;
  };

  /** Stirling's series, after a climb to where it is accurate. */
  const logGamma = (x) =>
    x < 8
      ? logGamma(x + 1) - Math.log(x)
      : (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + 1 / (12 * x) - 1 / (360 * x ** 3);

  /** Where a rising function reaches `level`. */
  const solve = (rising, level, low, high) => {
    for (let step = 0; step < 24; step++) {
      const middle = (low + high) / 2;
      [low, high] = rising(middle) < level ? [middle, high] : [low, middle];
    }
    return (low + high) / 2;
  };

  // A likelihood gives, for one cluster, the log density of the `known` stretches' `seconds`, and for each
  // `later` stretch the chance that its log time is below a value. A stretch lists the course's parts.

  /** `DirichletMixture`. */
  const dirichlet = ({ shapes }, { parts, segments }, { known, later, seconds }) => {
    const logs = seconds.map((each) => Math.log(each / sum(seconds)));
    return (cluster) => {
      const shapeOf = (stretch) => sum(stretch.map((at) => shapes[cluster * segments + parts[at].whole] * parts[at].share));
      const own = known.map(shapeOf);
      const soFar = Math.max(sum(own), 0.3);
      const paulson = (toCome) => (value) => {
        const [above, below] = [1 / 9 / toCome, 1 / 9 / soFar];
        const root = Math.cbrt((soFar / toCome / sum(seconds)) * Math.exp(value));
        return normal(((1 - below) * root - (1 - above)) / Math.sqrt(below * root ** 2 + above));
      };
      return {
        score: logGamma(sum(own)) + sum(own.map((shape, at) => (shape - 1) * logs[at] - logGamma(shape))),
        below: later.map((stretch) => paulson(Math.max(shapeOf(stretch), 0.3))),
      };
    };
  };

  /** `Gaussians.divided`, `Gaussians.merged` and `Conditional.tempered`. Axis 0 is the age. */
  const gaussian = (clusters, { parts, segments }, { known, later, seconds, age }) => {
    const [youngest, oldest] = age === null ? clusters.anyAge : [age, age + 1];
    const values = [(youngest + oldest) / 2, ...seconds.map(Math.log)];
    const power = Math.min(Math.max(clusters.tellingValues / values.length, clusters.lowestPower), 1);
    const axes = [0, ...parts.map((part) => 1 + part.whole)];
    const bridge = axes.map((_, i) =>
      axes.map((_, j) =>
        i && axes[i] === axes[j] ? (clusters.kmLogSd ** 2 * ((i === j) - parts[j - 1].share)) / parts[j - 1].length : 0,
      ),
    );
    bridge[0][0] = (oldest - youngest) ** 2 / 12;
    return (cluster) => {
      const first = (cluster * (segments + 1) * (segments + 2)) / 2;
      const stored = (i, j) => (i < j ? stored(j, i) : clusters.covariances[first + (i * (i + 1)) / 2 + j]);
      const within = axes.map((row, i) => axes.map((column, j) => stored(row, column) + bridge[i][j]));
      const mean = (axis) => clusters.means[cluster * (segments + 1) + axis];
      const expected = parts.map((part) => part.share * Math.exp(mean(1 + part.whole) + stored(1 + part.whole, 1 + part.whole) / 2));
      const merged = (stretch) => {
        const total = sum(stretch.map((at) => expected[at]));
        const shares = axes.map((_, i) => (stretch.includes(i - 1) ? expected[i - 1] / total : 0));
        const spread = within.map((row) => dot(row, shares));
        return { shares, spread, mean: Math.log(total) - dot(spread, shares) / 2 };
      };
      // Cholesky's rows one at a time, which whiten the known values and condition on them.
      const [given, roots, scores] = [[], [], []];
      const conditioned = (each) => {
        const row = [];
        for (const [at, other] of given.entries()) {
          row.push((dot(each.spread, other.shares) - dot(row, roots[at])) / roots[at][at]);
        }
        const sd = Math.sqrt(Math.max(dot(each.spread, each.shares) - dot(row, row), 1e-10));
        return { row, sd, mean: each.mean + dot(row, scores) };
      };
      const ageAxis = { shares: axes.map((_, i) => +!i), spread: within[0], mean: mean(0) };
      for (const [at, each] of [ageAxis, ...known.map(merged)].entries()) {
        const { row, sd, mean } = conditioned(each);
        given.push(each);
        roots.push([...row, sd]);
        scores.push((values[at] - mean) / sd);
      }
      const distance = (clusters.freedom + values.length) * Math.log1p(dot(scores, scores) / clusters.freedom);
      return {
        score: -power * (distance / 2 + sum(roots.map((row) => Math.log(row.at(-1))))),
        below: later.map(merged).map(conditioned).map(({ mean, sd }) => (value) => normal((value - mean) / sd)),
      };
    };
  };

  /** `Day.before`: the sd of a normal score from `from` to `to` on an unseen day. Distances are shares. */
  const dayWidth = (day, ends, first, from, to) => {
    const lengths = steps(ends);
    const middles = ends.map((end, at) => end - lengths[at] / 2);
    const squares = middles.map((middle, at) => (middle > from) * lengths[at] * Math.max(to - middle, 0));
    const loadings = squares.map((each) => Math.sqrt(each / sum(squares)));
    const reach = middles.map((middle, at) => Math.sqrt(lengths[at]) / (Math.max(middle - first, 0) + day.heatFading));
    const local = reach.map((each, at) => loadings[at] * (day.localSd[0] + day.localSd[1] * each));
    const between = (day.heatSd * dot(loadings, reach)) ** 2 + (1 + day.bySpeedRatio ** 2) * dot(local, local);
    return Math.sqrt(day.coming * between + Math.max(1 - day.pooled * between, 0.5));
  };

  /** `checkpoint_km`, for what people type. */
  const readDistance = (typed, data) => {
    const text = typed.toLowerCase().replace(",", ".").replace(/\s/g, "").replace(/^([a-z]+)([\d.]+)$/, "$2$1");
    const [, amount, unit] = /^(\d+(?:\.\d+)?)(k|kms?|kilomet(?:er|re)s?|mi|miles?|m)$/.exec(text) ?? [];
    let km = amount * (unit?.[0] === "k" ? 1 : unit === "m" && amount >= 200 ? 0.001 : data.mileKm);
    if (/^half(way)?$/.test(text) || Math.abs(km - data.halfKm) < 0.035) km = data.halfKm;
    if (!(km > 0 && km < data.km.at(-1) - 0.035)) {
      throw new RangeError("Write a distance short of the finish with its unit, such as 8k or 5mi.");
    }
    return data.km.find((point) => Math.abs(point - km) < 1e-6) ?? km;
  };

  const readSplits = (fields, data) => {
    const typed = data.timed.map((mat) => [data.names[mat], data.km[mat], fields[`mat${mat}`].value]);
    if (fields.time.value.trim()) {
      typed.push([fields.distance.value.trim(), readDistance(fields.distance.value, data), fields.time.value]);
    }
    const splits = typed
      .filter(([, , text]) => text.trim())
      .map(([name, km, text]) => ({ name, km, time: Math.round(readTime(text, km * interpolate(km, data.km, data.paces))) }))
      .sort((a, b) => a.km - b.km);
    if (!splits.length) throw new RangeError("Type the time at any mat.");
    for (const [at, { name, km, time }] of splits.entries()) {
      const before = splits[at - 1] ?? { km: 0, time: 0 };
      if (km === before.km) throw new RangeError(`The time at ${name} is given twice.`);
      if (time - before.time < fastest(km - before.km)) {
        throw new RangeError(`${clock(time)} at ${name} is too soon for any human. Write times since the start.`);
      }
    }
    return splits;
  };

  const readAge = (text, [youngest, oldest]) => {
    if (!text.trim()) return null;
    if (/^\d+$/.test(text.trim()) && text >= youngest && text <= oldest) return Number(text);
    throw new RangeError(`Write the age in whole years, from ${youngest} to ${oldest}, or leave it empty.`);
  };

  const forecast = (fields, data) => {
    const [splits, age] = [readSplits(fields, data), readAge(fields.age.value, data.ages)];
    const distance = data.km.at(-1);
    const target = fields.target.value.trim() && readTime(fields.target.value, distance * data.paces.at(-1));
    const points = [...new Set([...data.km, ...splits.map((split) => split.km)])].sort((a, b) => a - b);
    const wholeOf = (km) => data.km.findIndex((point) => point >= km);
    const parts = steps(points).map((length, at) => {
      const whole = wholeOf(points[at]);
      return { whole, length, share: length / steps(data.km)[whole] };
    });
    // Of several splits within one of the fit's segments, the last counts.
    const used = splits.filter((split, at) => wholeOf(split.km) !== wholeOf(splits[at + 1]?.km));
    const last = used.at(-1);
    const stretch = (from, to) => [...points.keys()].filter((at) => from < points[at] && points[at] <= to);
    const ahead = [...data.timed.map((mat) => data.km[mat]), distance].filter((km) => km > last.km);
    const runner = {
      known: used.map((split, at) => stretch(used[at - 1]?.km ?? 0, split.km)),
      later: ahead.map((km) => stretch(last.km, km)),
      seconds: steps(used.map((split) => split.time)),
      age,
    };
    const ofCluster = (data.clusters.shapes ? dirichlet : gaussian)(data.clusters, { parts, segments: data.km.length }, runner);
    const kind = data.kinds[fields.sex.selectedIndex][age === null ? 0 : 1 + age - data.ages[0]];
    const all = Array.from(data.logWeights[kind], (logWeight, cluster) => {
      const { score, below } = ofCluster(cluster);
      return { score: score + logWeight, below };
    });
    const peak = Math.max(...all.map((each) => each.score));
    const likely = all.filter((each) => each.score > peak + NEGLIGIBLE);
    const weights = likely.map((each) => Math.exp(each.score - peak));
    const total = sum(weights);

    const shares = points.map((km) => km / distance);
    const results = ahead.map((km, at) => {
      const below = (value) => dot(weights, likely.map((each) => each.below[at](value))) / total;
      const width = dayWidth(data.day, shares, splits[0].km / distance, last.km / distance, km / distance);
      const times = [0, -ENDS, ENDS].map((score) => clock(last.time + Math.exp(solve(below, normal(width * score), -3, 14))));
      const chance = (time) => (time > last.time ? normal(solve(normal, below(Math.log(time - last.time)), -8, 8) / width) : 0);
      return { name: data.names[data.km.indexOf(km)] ?? "finish", times, chance };
    });
    const { times: [finish, low, high], chance } = results.at(-1);
    const percent = target && 100 * chance(target);
    const about = [fields.sex.selectedIndex && fields.sex.value.toLowerCase().replace(/x$/, "X"), age && `age ${age}`];
    const understood = [...splits.map(({ name, time }) => `${clock(time)} at ${name}`), ...about.filter(Boolean)];
    return {
      finish,
      interval: `nine in ten: ${low} to ${high}`,
      ...(target && {
        chance: percent < 1 ? "< 1%" : percent > 99 ? "> 99%" : `${Math.round(percent)}%`,
        aim: `of beating ${clock(target)}`,
      }),
      later: { header: ["At", "Time", "From", "To"], rows: results.map(({ name, times }) => [name, ...times]) },
      understood: `Read as: ${understood.join(", ")}. It assumes that the runner finishes.`,
    };
  };

  calculator("forecast", forecast, (fields, data) => {
    data.logWeights = data.logWeights.map(floats);
    for (const [name, value] of Object.entries(data.clusters)) {
      if (typeof value === "string") data.clusters[name] = floats(value);
    }
    const typical = (point) => data.km[point] * data.paces[point];
    fields[`mat${data.example}`].value = clock(60 * Math.ceil(typical(data.example) / 60));
    fields.target.value = clock(60 * Math.ceil(typical(data.km.length - 1) / 60));
  });
}
