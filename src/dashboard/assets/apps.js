// The list of apps.

import { v1 } from "./api.js";
import { h, when } from "./dom.js";
import { ask, badge, button, heading, paged, revision, table } from "./parts.js";

/** @import { App, Deployment, Visit } from "./api.js" */

/** @param {Visit} visit */
export function apps({ caller, signal }) {
  const hint = "Start of an id, or a slug";
  const search = h("input", { type: "search", placeholder: hint, "aria-label": "Search apps", maxlength: 128 });
  const empty = () =>
    search.value ? "No app has an id that starts so, or this slug." : "No app has been published yet.";
  const list = paged(
    signal,
    () => v1`apps?search=${search.value}`,
    (/** @type {App[]} */ items) => table(["App", "Slug", "Live", "Running", "Queued"], items, cells, empty()),
  );
  search.addEventListener("input", list.restart);
  return [
    heading("Apps", search, caller.role !== "read" && button("New app", open, { class: "primary" })),
    list.element,
  ];
}

async function open() {
  const id = await ask("New app", "An app comes into being with its first publish.", "Continue", "App id");
  if (id) location.hash = `#/apps/${encodeURIComponent(id)}`;
}

/** @param {App} app */
function cells({ app, slug, live, running, queued, frozen }) {
  const link = h("a", { href: `#/apps/${app}`, "data-key": app, class: "strong" }, app);
  const waiting = (/** @type {?Deployment} */ held) =>
    held && h("span", { class: "row" }, badge(held.status), revision(held));
  return [
    h("span", { class: "row" }, link, frozen && badge("frozen")),
    h("span", { class: "muted" }, slug),
    live && h("span", { class: "row" }, revision(live), when(live.finished_at ?? live.created_at)),
    waiting(running),
    waiting(queued),
  ];
}
