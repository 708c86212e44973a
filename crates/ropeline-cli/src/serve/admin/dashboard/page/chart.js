// One series of rates stacked on another, drawn to fill any box.

import { SHOWN_MS } from "./history.js";

/** @typedef {import("./history.js").Span} Span */

const HEIGHT = 100;

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/**
 * The least round figure that is not below `peak`.
 * @type {(peak: number) => number}
 */
function ceiling(peak) {
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * power >= peak) ?? 10);
}

export class Chart {
  // The figures beside a chart say the same in words.
  node = shape("svg", {
    class: "chart",
    viewBox: `0 0 ${SHOWN_MS / 1000} ${HEIGHT}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  #over = this.node.appendChild(shape("path", { class: "over" }));
  #under = this.node.appendChild(shape("path", { class: "under" }));

  /**
   * @param {Span[]} spans
   * @param {number} now
   * @param {string} over What is stacked on `allowed`.
   * @returns {number} The rate at the top edge.
   */
  draw(spans, now, over) {
    const top = ceiling(Math.max(1, ...spans.map(({ rates }) => rates.allowed + rates[over])));
    const x = (/** @type {number} */ ms) => ((ms - now + SHOWN_MS) / 1000).toFixed(2);
    const y = (/** @type {number} */ rate) => (HEIGHT * (1 - rate / top)).toFixed(1);
    /** @type {(height: (span: Span) => number) => string} */
    const area = (height) => {
      const steps = spans.map((span) => `V${y(height(span))}H${x(span.to)}`).join("");
      return steps && `M${x(spans[0].from)} ${HEIGHT}${steps}V${HEIGHT}Z`;
    };
    const anyOver = spans.some(({ rates }) => rates[over] > 0);
    this.#over.setAttribute("d", anyOver ? area(({ rates }) => rates.allowed + rates[over]) : "");
    this.#under.setAttribute("d", area(({ rates }) => rates.allowed));
    return top;
  }
}
