// The policy in force: a line and a chart for each rule, which opens to say what the rule does.

import { Chart } from "./chart.js";
import { byId, element, liveList, setText } from "./dom.js";
import { number, rate, short } from "./words.js";

/** @typedef {import("./main.js").Rule} Rule */

const SHOWN_AT_FIRST = 10;

/** @type {Rule[]} */
let rules = [];
/** @type {import("./history.js").History} */
let history;
let showAll = false;

/** @type {(rule: Rule) => string} */
const refusals = (rule) => (rule.shadow ? "shadow" : "refused");

/** @type {(what: string, label: string, colour: string) => {node: HTMLElement, update: (rule: Rule) => void}} */
function figure(what, label, colour) {
  const [now, total] = [element("span", ""), element("small", "")];
  return {
    node: element("span", "number", element("span", "unseen", label), now, total),
    update({ name }) {
      setText(now, rate(history.rate(name, what)));
      setText(total, short(history.total(name, what)));
      now.className = history.rate(name, what) ? colour : "";
    },
  };
}

/** @param {Rule} rule */
function row(rule) {
  const key = rule.key.map((part) => part.join(" | ")).join(", ") || "everyone";
  const title = element("span", "", element("strong", "", rule.name));
  if (rule.shadow) title.append(" ", element("span", "tag shadowed", "shadow"));
  title.append(element("small", "", `${rule.rates.join(", ") || "no limit"} · ${key}`));

  const chart = new Chart();
  const allowed = figure("allowed", "allowed", "");
  const refused = rule.shadow ? figure("shadow", "would refuse", "shadowed") : figure("refused", "refused", "refused");
  const line = element("summary", "rule-line", title, chart.node, allowed.node, refused.node);
  return {
    node: element("details", rule.shadow ? "rule shadow" : "rule", line, element("pre", "", rule.description)),
    update() {
      chart.draw(history.spans(rule.name), history.now, refusals(rule));
      allowed.update(rule);
      refused.update(rule);
    },
  };
}

const showRows = liveList(byId("rule-list"), JSON.stringify, row);

function draw() {
  const many = rules.length > SHOWN_AT_FIRST;
  const sought = byId("rule-filter").value.trim().toLowerCase();
  /** @type {(rule: Rule) => boolean} */
  const refusing = (rule) => history.spans(rule.name).some(({ rates }) => rates[refusals(rule)] > 0);
  /** @type {(rule: Rule) => boolean} */
  const wanted = (rule) =>
    `${rule.name}\n${rule.description}`.toLowerCase().includes(sought) &&
    (!byId("only-refusing").checked || refusing(rule));
  const found = many ? rules.filter(wanted) : rules;

  // The short list keeps the file's order, but its places go to the rules that refuse, then to the busy ones.
  /** @type {(rule: Rule) => number} */
  const interest = (rule) => (refusing(rule) ? 2 : Math.sign(history.total(rule.name, "allowed")));
  const first = new Set(found.toSorted((a, b) => interest(b) - interest(a)).slice(0, SHOWN_AT_FIRST));
  showRows(showAll ? found : found.filter((rule) => first.has(rule)));

  byId("rule-filters").hidden = !many;
  byId("no-rules").hidden = found.length > 0;
  byId("all-rules").hidden = found.length <= SHOWN_AT_FIRST;
  setText(byId("all-rules"), showAll ? "Show fewer" : `Show all ${number(found.length)} rules`);
}

byId("rule-filters").addEventListener("input", draw);
byId("all-rules").addEventListener("click", () => {
  showAll = !showAll;
  draw();
});

/** @type {(inForce: Rule[], seen: import("./history.js").History) => void} */
export function showRules(inForce, seen) {
  [rules, history] = [inForce, seen];
  draw();
}
