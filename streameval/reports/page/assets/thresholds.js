// The metrics at any threshold, from the bins of a sketch. A file has no server to ask, so this
// follows streameval/metrics, and the browser tests hold the two together.
"use strict";

{
  const { amount, number } = streameval;
  const Z = 1.959963984540054;
  const ROUNDING = 1e-12;

  // Counts are [tp, fn, fp, tn]. Most metrics are a share: some of the cells against others.
  const SHARES = {
    precision: [[0], [2]],
    recall: [[0], [1]],
    f1: [[0], [1, 2]], // by way of the Jaccard index
    prevalence: [[0, 1], [2, 3]],
    accuracy: [[0, 3], [1, 2]],
    fpr: [[2], [3]],
    npv: [[3], [1]],
  };
  const GAPS = [
    [[0, 1], 1, "no sample is positive"],
    [[2, 3], 2, "no sample is negative"],
    [[0, 2], 2, "nothing is predicted positive"],
    [[1, 3], 1, "nothing is predicted negative"],
  ];
  // What to make the most of, while a goal for one metric is met.
  const TRADES = { recall: "precision", precision: "recall", fpr: "recall" };
  const MAXIMISED = ["f1", "accuracy", "mcc"];

  const sum = (values, places) => places.reduce((total, place) => total + values[place], 0);
  const scaled = (key, share) => (key === "f1" ? (2 * share) / (1 + share) : share);

  function value(key, counts) {
    const [tp, fn, fp, tn] = counts;
    if (key === "f1") return (2 * tp) / (2 * tp + fn + fp);
    if (key === "mcc") {
      const root = (a, b, c, d) => Math.sqrt((a / (tp + fp)) * (b / (tp + fn)) * (c / (tn + fp)) * (d / (tn + fn)));
      return root(tp, tp, tn, tn) - root(fp, fn, fp, fn);
    }
    const [hits, misses] = SHARES[key].map((places) => sum(counts, places));
    return hits / (hits + misses);
  }

  // Each count goes to both ends of its own interval, and MCC's moves add up in squares.
  function mccInterval(counts, squares) {
    const centre = value("mcc", counts);
    const steps = counts.flatMap((count, cell) => {
      const like = count ? cell : cell ^ 1;
      const shift = (Z * Z * (squares[like] / counts[like])) / 2;
      const reach = Math.sqrt(Z * Z * squares[cell] + shift * shift);
      const ends = [Math.max(count + shift - reach, 0), count + shift + reach];
      return ends.map((end) => value("mcc", counts.with(cell, end)) - centre);
    });
    const [down, up] = [-1, 1].map((sign) => Math.hypot(...steps.filter((step) => sign * step > 0)));
    return [Math.max(centre - down, -1), Math.min(centre + up, 1)];
  }

  // Wilson's for a share, at the effective sample size.
  function interval(key, counts, squares) {
    if (key === "mcc") return mccInterval(counts, squares);
    const [hits, misses] = SHARES[key].map((places) => sum(counts, places));
    const [ofHits, ofMisses] = SHARES[key].map((places) => sum(squares, places));
    const [rate, rest] = [hits / (hits + misses), misses / (hits + misses)];
    const spread = rest * rest * ofHits + rate * rate * ofMisses;
    const size = hits && misses && spread ? (hits * misses) / spread : (hits + misses) ** 2 / (ofHits + ofMisses || Infinity);
    const centre = (size * rate + (Z * Z) / 2) / (size + Z * Z);
    const reach = (Z * Math.sqrt(size * rate * rest + (Z * Z) / 4)) / (size + Z * Z);
    const ends = [hits ? Math.max(centre - reach, 0) : 0, misses ? Math.min(centre + reach, 1) : 1];
    return ends.map((end) => scaled(key, end));
  }

  function whyUndefined(key, counts) {
    if (!counts.some(Boolean)) return "no sample has a score";
    const gaps = GAPS.filter(([places]) => !sum(counts, places));
    const decisive = gaps.filter(([, filled]) => !Number.isNaN(value(key, counts.with(filled, 1))));
    return (decisive.length ? decisive : gaps).map((gap) => gap[2]).join(" and ");
  }

  // The number of fewest digits from `low` up to, but not including, `high`.
  function shortest(low, high) {
    for (let digits = 1; digits < 17; digits++) {
      const rounded = Number((low / 2 + high / 2).toPrecision(digits));
      if (low <= rounded && rounded < high) return rounded;
    }
    return low;
  }

  // The bins run from the highest score down. Cut k predicts the first k of them positive.
  streameval.ranking = ({ highs, lows: ownLows, positives, negatives, doubts, squares, unit }) => {
    const lows = ownLows.map((low, bin) => low ?? highs[bin]);
    const running = (weights, total = 0) => [0, ...weights.map((weight) => (total += weight))];
    const [tp, fp] = [positives, negatives].map((weights) => running(weights));
    const [fn, tn] = [positives, negatives].map((weights) => running(weights.toReversed()).reverse());

    // At a cut, and with these shares of the next bin's positives and negatives.
    function countsAt(cut, ofPositives = 0, ofNegatives = 0) {
      const [hits, alarms] = [ofPositives * (positives[cut] ?? 0), ofNegatives * (negatives[cut] ?? 0)];
      return [tp[cut] + hits, fn[cut] - hits, fp[cut] + alarms, tn[cut] - alarms];
    }

    // The counts, with all the weight that is in doubt at a cut put where it does most harm or good.
    function shifted([hits, misses, alarms, rest], cut, isBest) {
      if (!doubts) return [hits, misses, alarms, rest];
      const [[fewerHits, moreHits], [fewerAlarms, moreAlarms]] = doubts;
      const [found, wrong] = isBest ? [moreHits[cut + 1] ?? 0, -fewerAlarms[cut]] : [-fewerHits[cut], moreAlarms[cut]];
      return [hits + found, Math.max(misses - found, 0), alarms + wrong, Math.max(rest - wrong, 0)];
    }

    // How much of each class may be on the other side of a threshold at a cut, or in its next bin.
    function unsureAt(cut, isInside) {
      return [positives, negatives].map((weights, side) => {
        const [fewer, more] = doubts ? [doubts[side][0][cut], doubts[side][1][cut + isInside]] : [0, 0];
        return Math.max(fewer, more) + (isInside ? weights[cut] : 0);
      });
    }

    function cutOf(threshold) {
      const cut = lows.findIndex((low) => low <= threshold);
      return cut < 0 ? lows.length : cut;
    }

    function at(threshold, keys) {
      const cut = cutOf(threshold);
      const share = highs[cut] > threshold ? (highs[cut] - threshold) / (highs[cut] - lows[cut]) : 0;
      const counts = countsAt(cut, share, share);
      const unsure = unsureAt(cut, share > 0);
      const squared = counts.map((weight, cell) => weight * squares[cell < 2 ? 1 : 0]);
      function shown(key) {
        const found = value(key, counts);
        if (Number.isNaN(found)) return ["undefined", whyUndefined(key, counts)];
        return [number(found), interval(key, counts, squared).map(number).join(" to ")];
      }
      const ofClass = (cell) => counts[cell] / sum(counts, cell < 2 ? [0, 1] : [2, 3]) || 0;
      return {
        cells: counts.map((weight, cell) => [amount(weight * unit), ofClass(cell)]),
        metrics: Object.fromEntries(keys.map((key) => [key, shown(key)])),
        roc: [value("fpr", counts), value("recall", counts)],
        pr: [value("recall", counts), value("precision", counts)],
        exactness: unsure.some(Boolean)
          ? `The sketch leaves ${amount(unsure[0] * unit)} positives and ` +
            `${amount(unsure[1] * unit)} negatives in doubt here, so the counts may be off by as many.`
          : "The counts are exact.",
      };
    }

    function thresholdOf(cut) {
      const low = highs[cut] ?? lows.at(-1) - (Math.abs(lows.at(-1)) || 1);
      return cut ? shortest(low, lows[cut - 1]) : low;
    }

    // The threshold that meets a goal best, and a `remark` on how sure that is.
    // Of equally good ones it is that with the most recall less FPR, and then the highest.
    function best(key, goal, comparison) {
      const aim = TRADES[key] ?? key;
      const sign = comparison?.includes("<") ? -1 : 1;
      const margin = (counts) => sign * (value(key, counts) - goal);
      const meets = (counts) => (comparison.includes("=") ? margin(counts) >= -ROUNDING : margin(counts) > ROUNDING);
      const merit = (counts, isMet) => (isMet && !Number.isNaN(value(aim, counts)) ? value(aim, counts) : -Infinity);
      const merits = [];
      let [most, possible] = [-Infinity, -Infinity];
      for (let cut = 0; cut <= highs.length; cut++) {
        const extremes = [false, true].map((isBest) => shifted(countsAt(cut), cut, isBest));
        merits.push(merit(countsAt(cut), goal === undefined || extremes.every(meets)));
        most = Math.max(most, merits[cut]);
        if (doubts || lows[cut] < highs[cut]) {
          const luckiest = shifted(countsAt(cut, 1, 0), cut, true);
          const mayMeet = goal === undefined || [luckiest, shifted(countsAt(cut, 0, 1), cut, false)].some(meets);
          possible = Math.max(possible, merit(luckiest, mayMeet));
        }
      }
      const balance = (cut) => value("recall", countsAt(cut)) - value("fpr", countsAt(cut));
      const tied = [...merits.keys()].filter((cut) => merits[cut] >= most - ROUNDING * Math.abs(most));
      const chosen = tied.reduce((first, cut) => (balance(cut) > balance(first) ? cut : first), tied[0]);
      if (most === -Infinity) return { remark: "No threshold was found that meets this goal." };
      const remark =
        possible > most
          ? `It has the best ${aim} among the sketch's bins; no threshold gives more than ${number(possible)}.`
          : `No threshold gives a better ${aim}${goal === undefined ? "" : " and meets the goal"}.`;
      return { threshold: thresholdOf(chosen), remark };
    }

    // What a reader typed: a threshold, or a goal.
    function read(text) {
      if (text.trim() && Number.isFinite(Number(text))) return { threshold: Number(text) };
      const [, key, written, goal, percent] =
        text.toLowerCase().match(/^\s*(?:best\s+)?(f1|[a-z]+)\s*([<>]=?|[=≥≤])?\s*(\d*\.?\d+(?:e-\d+)?)?(%)?\s*$/) ?? [];
      const usual = key === "fpr" ? "<=" : ">=";
      const comparison = { "≥": ">=", "≤": "<=", "=": usual }[written] ?? written ?? usual;
      if (goal && Object.hasOwn(TRADES, key)) return best(key, percent ? goal / 100 : Number(goal), comparison);
      if (!goal && MAXIMISED.includes(key)) return best(key);
      return { remark: "Type a number, or a goal: recall 0.95, precision 0.9, fpr 0.01 or best f1." };
    }

    return { at, cutOf, read };
  };
}
