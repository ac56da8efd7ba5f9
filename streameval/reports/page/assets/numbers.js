// Numbers as text, spelled as streameval/reports/tables.py spells them.
"use strict";

{
  function number(x) {
    if (x && Math.abs(x) < 5e-5) return x.toExponential(1).replace(/e-(\d)$/, "e-0$1");
    if (x >= 0.99995 && x < 1) return Math.min(x, 0.999999).toFixed(6);
    // Python rounds a tie to even, and only a multiple of 1/32 can be one.
    const toEven = { minimumFractionDigits: 4, maximumFractionDigits: 4, roundingMode: "halfEven" };
    return Number.isInteger(x * 32) ? x.toLocaleString("en", toEven) : x.toFixed(4);
  }

  const amount = (x) =>
    x.toLocaleString("en", x >= 1e5 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 6 });

  const percentage = (x) => `${(100 * (x > 0 && x < 1 ? Math.min(Math.max(x, 0.001), 0.999) : x)).toFixed(1)}%`;

  Object.assign(streameval, { amount, number, percentage });
}
