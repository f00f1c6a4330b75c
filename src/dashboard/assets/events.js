// What happened and who did it, newest first.

import { v1 } from "./api.js";
import { h, when } from "./dom.js";
import { badge, heading, paged, revision, table, who } from "./parts.js";

/** @import { Visit } from "./api.js" */

/** @typedef {{ id: string, type: string, timestamp: string, by: string, on_behalf_of?: string, app?: string, data: any }} FeedEvent */

/** A page is also cut by its size, but only past this many of the largest events. */
const PAGE = 20;
const KINDS = [
  "deployment.*",
  "deployment.failed",
  "deployment.succeeded",
  "app.*",
  "job.*",
  "workspace.*",
  "token.*",
  "silence.*",
];

/** @param {Visit} visit */
export function events({ signal }) {
  const app = h("input", { type: "search", placeholder: "The start of an app's id", "aria-label": "Filter by app" });
  const by = h("input", { type: "search", placeholder: "A token's name", "aria-label": "Filter by who did it" });
  const options = KINDS.map((kind) => h("option", { value: kind }, kind));
  const type = h("select", { "aria-label": "Filter by type" }, h("option", { value: "*" }, "All types"), ...options);
  const pattern = () => (app.value.trim() ? `${app.value.trim()}*` : "");
  const list = paged(
    signal,
    () =>
      v1`events?order=newest&limit=${PAGE}&type=${type.value === "*" ? "" : type.value}&app=${pattern()}&by=${by.value}`,
    (/** @type {FeedEvent[]} */ items) => table(["Event", "About", "By", "When"], items, cells, "No events."),
    (items) => items.length >= PAGE,
  );
  for (const filter of [app, by, type]) filter.addEventListener("input", list.restart);
  return [heading("Events", type, app, by), list.element];
}

/** @param {FeedEvent} event */
function cells({ type, timestamp, by, on_behalf_of, app, data }) {
  const [kind, verb] = type.split(".");
  const detail = data.error ?? (data.frozen ?? data.paused)?.reason ?? (verb === "failed" && data.last_run?.error);
  const about =
    kind === "deployment"
      ? h("a", { href: `#/apps/${app}/${data.id}` }, app, " ", revision(data))
      : h("span", {}, app ?? data.name ?? `${data.id}: ${data.state}`);
  return [
    badge(verb, type),
    h("div", {}, about, detail && h("div", { class: "message" }, detail)),
    who({ by, on_behalf_of }),
    when(timestamp),
  ];
}
