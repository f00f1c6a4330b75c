// Jobs, each as a strip of its latest windows that shows which replica ran each.

import { call, v1 } from "./api.js";
import { fill, h, length, when } from "./dom.js";
import { ask, badge, button, heading, keepFresh } from "./parts.js";

/** @import { Hold, Page, Visit } from "./api.js" */

/**
 * @typedef {{ id: string, window_start: string, window_end: string, status: string, replica_name: ?string,
 *   started_at: string, finished_at: ?string, error: ?string, output: string }} Run
 * @typedef {{ name: string, every: string, catch_up: boolean, paused: ?Hold, runs: Run[] }} Job
 */

const WINDOWS = 36;
const COLOURS = 5;

/** @returns {Promise<Job[]>} */
async function load() {
  /** @type {Page<Job>} */
  const { items } = await call("GET", v1`jobs`);
  const withRuns = async (/** @type {Job} */ { name, every, catch_up, paused }) => {
    const runs = (await call("GET", v1`jobs/${name}/runs?limit=${WINDOWS}`)).items.reverse();
    return { name, every, catch_up, paused, runs };
  };
  return Promise.all(items.map(withRuns));
}

/** @param {Visit} visit */
export function jobs({ caller, signal }) {
  const list = h("div");
  /** @type {string[]} */
  const replicas = [];
  /** @type {Map<string, string>} The run that is open, for each job. */
  const opened = new Map();

  /** @param {?string} name */
  const mark = (name) => {
    if (!name) return { letter: "", colour: "" };
    if (!replicas.includes(name)) replicas.push(name);
    const at = replicas.indexOf(name);
    return { letter: String.fromCharCode(65 + (at % 26)), colour: `replica-${at % COLOURS}` };
  };

  /** @param {Job} job */
  const controls = ({ name, paused }) => {
    /** @type {(method: string, action: string, body?: object) => Promise<void>} */
    const change = (method, action, body) => call(method, v1`jobs/${name}/${action}`, body).then(() => refresh());
    const pause = async () => {
      const reason = await ask(`Pause ${name}`, "No window runs until it is resumed.", "Pause", "Reason");
      if (reason !== null) await change("PUT", "pause", { reason: reason || null });
    };
    const key = { "data-key": `pause-${name}`, class: "small" };
    const toggle = paused ? button("Resume", () => change("DELETE", "pause"), key) : button("Pause", pause, key);
    return h(
      "div",
      { class: "row" },
      button("Run now", () => change("POST", "run"), { ...key, "data-key": `run-${name}` }),
      toggle,
    );
  };

  /** @param {Job} job */
  const card = (job) => {
    const { name, every, catch_up, paused, runs } = job;
    const shown =
      runs.find((run) => run.id === opened.get(name)) ?? runs.findLast((run) => run.finished_at && run.replica_name);
    const cell = (/** @type {Run} */ run) => {
      const { letter, colour } = mark(run.replica_name);
      const title = `${new Date(run.window_start).toLocaleString()}: ${run.status} ${run.replica_name ?? ""}`;
      const state = {
        class: `window ${colour} ${run.status}`,
        "aria-pressed": String(run === shown),
        "data-key": run.id,
      };
      return button(letter, () => opened.set(name, run.id) && refresh(true), { ...state, title, "aria-label": title });
    };
    const terms = h("span", { class: "muted" }, `every ${every}${catch_up ? ", catches up" : ""}`);
    const pause = paused && badge("paused", `paused by ${paused.by}${paused.reason ? `: ${paused.reason}` : ""}`);
    const title = h("div", { class: "row" }, h("h2", { class: "name" }, name), terms, pause);
    const head = h("div", { class: "row spread" }, title, caller.role === "admin" && controls(job));
    return h(
      "section",
      { class: "card" },
      head,
      h("div", { class: "strip" }, ...runs.map(cell)),
      shown && details(shown),
    );
  };

  const refresh = keepFresh(signal, load, (all) => {
    const cards = all.map(card);
    const key = (/** @type {string} */ name) =>
      h("span", { class: "row" }, h("span", { class: `window ${mark(name).colour}` }, mark(name).letter), name);
    const legend = h("p", { class: "row legend muted" }, ...replicas.map(key));
    fill(
      list,
      ...cards,
      all.length ? legend : h("p", { class: "card empty" }, "No jobs. Add [[jobs]] or [reconcile] to the config."),
    );
  });
  return [heading("Jobs"), list];
}

/** @param {Run} run */
function details({ status, window_start, window_end, replica_name, started_at, finished_at, error, output }) {
  const [from, to] = [window_start, window_end].map((time) => new Date(time).toLocaleTimeString());
  const took = replica_name && finished_at ? `, took ${length(Date.parse(finished_at) - Date.parse(started_at))}` : "";
  const facts = h(
    "span",
    { class: "muted" },
    `${from} to ${to}${replica_name ? ` on ${replica_name}` : ""}, `,
    when(started_at),
    took,
  );
  const text = [output.trimEnd(), error].filter(Boolean).join("\n");
  return h(
    "div",
    {},
    h("p", { class: "row" }, badge(status), facts),
    text && h("pre", { class: "log short", tabindex: "0" }, text),
  );
}
