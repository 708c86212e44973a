// What `POST /v1/inspect` found, in words and meters. docs/reference/admin.md explains the fields.

import { byId, element, liveList, setText, withCode } from "./dom.js";
import { offerBlock, offerRaise } from "./exception-form.js";
import { offerReset } from "./reset.js";
import { counted, listed, moment, number, wait } from "./words.js";

/**
 * @typedef {{rate: string, algorithm: string, override: ?number, amended?: boolean, timezone?: string,
 *   month_starts?: number, in_force: boolean, limit: number, used: number,
 *   reset_ms: number, has_room: boolean, retry_after_ms: ?number}} Counter
 * @typedef {{id: string, until_ms: number, reason: ?string}} Exception
 * @typedef {{rule: string, key: string, handle: string, shadow: boolean, matches: boolean, unit: ?string,
 *   verdict: string, reason: ?string, last_refused_ms: ?number, locked_out_ms?: number, paused_ms?: number,
 *   exception?: Exception, limits: Counter[]}} Finding
 * @typedef {{time_ms: number, note: ?string, degraded: boolean, block?: Exception, rules: Finding[],
 *   skipped: {rule: string, reason: string}[]}} Inspection
 * @typedef {(news: string) => Promise<void>} Tell Says what came of an action.
 * @typedef {(finding: Finding, tell: Tell) => void} Action
 * @typedef {{finding: Finding, now: number, tell: Tell}} Card
 */

const MOST_UNFOLDED = 4;
const MOST_FOLDED = 50;

/** Each verdict's words, and how much of the client's traffic it stops: 2 is all, 1 is some and 0 is none. */
const VERDICTS = {
  blocked: { words: "blocked", stops: 2 },
  refusing: { words: "refusing", stops: 2 },
  locked_out: { words: "locked out", stops: 2 },
  paused: { words: "paused", stops: 2 },
  refusing_some: { words: "refusing some", stops: 1 },
  has_room: { words: "has room", stops: 0 },
  no_limit: { words: "no limit", stops: 0 },
  not_applicable: { words: "does not apply", stops: 0 },
};

/** @type {(finding: Finding) => number} */
const stops = (finding) => (finding.shadow ? 0 : VERDICTS[finding.verdict].stops);

/** @type {(exception: Exception) => string} */
const terms = ({ until_ms, reason }) => `until ${moment(until_ms)}${reason ? ` (${reason})` : ""}`;

/** @type {(inspection: Inspection) => string} */
export function verdict({ rules, degraded, block }) {
  if (block) return `Blocked ${terms(block)}.`;
  const outage = degraded ? "Redis or a table failed, so this may not be the whole story." : "";
  if (rules.length === 0) return `${outage} No rule's key can be made from these attributes.`;
  /** @type {(share: number) => string} */
  const stopping = (share) => listed(rules.filter((rule) => stops(rule) === share).map(({ rule }) => rule));
  const [all, some] = [stopping(2), stopping(1)];
  const enforced = rules.filter((rule) => !rule.shadow && rule.verdict !== "not_applicable");
  const last = enforced.reduce((last, rule) => Math.max(last, rule.last_refused_ms ?? 0), 0);
  const sentences = [
    outage,
    all && `Refused by ${all}.`,
    some && `Some requests are refused by ${some}.`,
    !all && !some && "No rule shown here is refusing this client now.",
    !all && !some && last && `It was last refused at ${moment(last)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @type {(counter: Counter, unit: ?string) => HTMLElement} */
function meter(counter, unit) {
  const { used, limit, override, reset_ms, retry_after_ms } = counter;
  const bar = element("div", "");
  bar.style.width = `${used < limit ? (100 * used) / limit : 100}%`;
  const remarks = [
    counter.algorithm.replace("_", " "),
    override && `override ${override}`,
    counter.amended && "the customer's own",
    counter.month_starts && `from day ${counter.month_starts}`,
    counter.timezone,
    !counter.in_force && "for other requests",
    !counter.has_room && (retry_after_ms === null ? "the cost can never fit" : `retry in ${wait(retry_after_ms)}`),
    reset_ms > 0 && `clear in ${wait(reset_ms)}`,
  ];
  const usage = `${number(used)} of ${number(limit)} ${unit && counter.algorithm !== "concurrent" ? `${unit} ` : ""}used`;
  return element(
    "div",
    "counter",
    element("p", "row", element("span", "", counter.rate), element("span", "", usage)),
    element("div", counter.has_room && used < limit ? "meter" : "meter full", bar),
    element("p", "muted", remarks.filter(Boolean).join(" · ")),
  );
}

/** @type {(finding: Finding, now: number) => HTMLElement[]} */
function details(finding, now) {
  const { unit, reason, exception, last_refused_ms: last, locked_out_ms, paused_ms } = finding;
  const refused = finding.shadow ? "would last have refused it" : "last refused it";
  /** @type {(className: string, text: any) => HTMLElement[]} */
  const line = (className, text) => (text ? [element("p", className, ...withCode(text))] : []);
  // An override's counter matters when it is in force, or when the client's other requests have used it.
  const counters = finding.limits.filter((counter) => counter.in_force || counter.used > 0);
  return [
    ...line("refused", locked_out_ms && `Locked out for another ${wait(locked_out_ms)}.`),
    ...line("refused", paused_ms && `Paused for another ${wait(paused_ms)}.`),
    ...line("reason", reason),
    ...line("reason", exception && `An exception sets its limits ${terms(exception)}.`),
    ...counters.map((counter) => meter(counter, unit)),
    ...line("muted", last && `This node ${refused} at ${moment(last)}, ${wait(Math.max(now - last, 1000))} ago.`),
    ...line("muted", !finding.matches && finding.verdict !== "not_applicable" && "This counts only requests that meet the rule's `match`."),
  ];
}

/** @type {(finding: Finding) => [words: string, colour: string]} */
function label({ verdict, shadow }) {
  const { words, stops } = VERDICTS[verdict];
  if (stops === 0) return [words, verdict === "has_room" ? "good" : ""];
  // A block is enforced whatever the rule.
  if (!shadow || verdict === "blocked") return [words, "refused"];
  return [stops === 1 ? "would refuse some" : "would refuse", "shadowed"];
}

/** @type {[string, Action][]} */
const ACTIONS = [["Reset", offerReset], ["Raise", offerRaise], ["Block", offerBlock]];

/**
 * A card keeps its buttons from one answer to the next, so that the focus stays.
 * @param {Card} first
 */
function card({ finding: { rule, key } }) {
  const [tag, body] = [element("span", ""), element("div", "stack")];
  const buttons = ACTIONS.map(([name]) =>
    Object.assign(element("button", name.toLowerCase(), `${name}…`), { ariaLabel: `${name} under ${rule}` }),
  );
  const heading = element("div", "row", element("h3", "", `${rule} `, tag), element("p", "row", ...buttons));
  return {
    node: element("article", "finding stack", heading, element("code", "key", key), body),
    update(/** @type {Card} */ { finding, now, tell }) {
      const [words, colour] = label(finding);
      setText(tag, words);
      tag.className = `tag ${colour}`;
      body.replaceChildren(...details(finding, now));
      buttons.forEach((button, index) => (button.onclick = () => ACTIONS[index][1](finding, tell)));
    },
  };
}

/** @type {(id: string) => (items: Card[]) => void} */
const cards = (id) => liveList(byId(id), ({ finding }) => JSON.stringify([finding.rule, finding.key]), card);
const [showFirst, showRest] = [cards("first-findings"), cards("other-findings")];
const showSkipped = liveList(byId("skipped-rules"), String, (text) => ({ node: element("p", "muted", ...withCode(text)) }));

/** @type {(id: string, count: number, summary: string) => void} */
function fold(id, count, summary) {
  const folded = byId(id).closest("details");
  folded.hidden = count === 0;
  setText(folded.querySelector("summary"), count > MOST_FOLDED ? `${summary}, of which the first ${MOST_FOLDED}` : summary);
}

/**
 * The rules that refuse come first, and those that do not apply come last.
 * @param {Inspection | undefined} inspection
 * @param {Tell} tell
 */
export function showFindings(inspection, tell) {
  const { rules = [], skipped = [], note = "", time_ms: now = 0 } = inspection ?? {};
  /** @type {(finding: Finding) => number} */
  const urgency = (finding) => 3 * stops(finding) + VERDICTS[finding.verdict].stops - Number(finding.verdict === "not_applicable");
  const sorted = rules.toSorted((a, b) => urgency(b) - urgency(a)).map((finding) => ({ finding, now, tell }));
  const rest = sorted.splice(MOST_UNFOLDED);
  showFirst(sorted);
  showRest(rest.slice(0, MOST_FOLDED));
  fold("other-findings", rest.length, counted(rest.length, "more rule"));
  showSkipped(skipped.slice(0, MOST_FOLDED).map(({ rule, reason }) => `${rule}: ${reason}`));
  fold("skipped-rules", skipped.length, `${counted(skipped.length, "rule")} not looked up`);
  byId("findings-note").replaceChildren(...withCode(`As of ${moment(now)}. ${note ?? ""}`));
  byId("findings").hidden = !inspection;
}
