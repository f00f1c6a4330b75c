// Workspaces, and what the latest reconciliation found.

import { call, v1 } from "./api.js";
import { fill, h, when } from "./dom.js";
import { badge, heading, keepFresh, paged, table } from "./parts.js";

/** @import { Visit } from "./api.js" */

/**
 * @typedef {{ id: string, sandbox_id: string, state: string, updated_at: string }} Workspace
 * @typedef {{ sandboxes: number, changed: number, unowned: number, unowned_sandboxes: string[] }} Report
 * @typedef {{ finished_at: string, report: Report }} Pass
 */

/** @returns {Promise<?Pass>} */
async function latestPass() {
  /** @type {{ items: { name: string }[] }} */
  const jobs = await call("GET", v1`jobs`);
  if (!jobs.items.some((job) => job.name === "reconcile")) return null;
  return (
    (await call("GET", v1`jobs/reconcile/runs?limit=${3}`)).items.find((/** @type {Pass} */ run) => run.report) ?? null
  );
}

/** @param {Visit} visit */
export function workspaces({ signal }) {
  const summary = h("div");
  keepFresh(signal, latestPass, (pass) => fill(summary, pass && describe(pass)));
  const cells = (/** @type {Workspace} */ { id, sandbox_id, state, updated_at }) => [
    h("strong", {}, id),
    h("code", {}, sandbox_id),
    badge(state === "running" ? "up" : state, state),
    when(updated_at),
  ];
  const list = paged(
    signal,
    () => v1`workspaces?`,
    (/** @type {Workspace[]} */ items) =>
      table(["Workspace", "Sandbox", "State", "Updated"], items, cells, "No workspaces."),
  );
  return [heading("Workspaces"), summary, list.element];
}

/** @param {Pass} pass */
function describe({ finished_at, report }) {
  const found = `: ${report.sandboxes} sandboxes listed, ${report.changed} workspaces mended, ${report.unowned} unowned.`;
  const strays =
    report.unowned > 0 && h("div", { class: "message" }, `Unowned: ${report.unowned_sandboxes.join(", ")}`);
  return h("div", { class: "card" }, "Reconciled ", when(finished_at), found, strays);
}
