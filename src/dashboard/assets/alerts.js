// Alerts, with how often each was held back and how its deliveries went.

import { v1 } from "./api.js";
import { h, when } from "./dom.js";
import { badge, heading, paged, table } from "./parts.js";

/** @import { Visit } from "./api.js" */

/**
 * @typedef {{ sink: string, status: string, attempts: number, error: ?string }} Delivery
 * @typedef {{ name: string, subject: string, severity: string, status: string, message: string, raised_at: string,
 *   suppressed: number, silenced_by: ?string, deliveries: Delivery[] }} Alert
 */

/** @param {Visit} visit */
export function alerts({ signal }) {
  const name = h("input", {
    type: "search",
    placeholder: "An alert's whole name",
    "aria-label": "Filter by name",
    maxlength: 256,
  });
  const titles = ["Severity", "Alert", "Raised", "Suppressed", "Deliveries"];
  const list = paged(
    signal,
    () => (name.value.trim() ? v1`alerts?name=${name.value}` : v1`alerts?`),
    (/** @type {Alert[]} */ items) => table(titles, items, cells, "No alerts."),
  );
  name.addEventListener("input", list.restart);
  return [heading("Alerts", name), list.element];
}

/** @param {Alert} alert */
function cells({ name, subject, severity, status, message, raised_at, suppressed, silenced_by, deliveries }) {
  const title = h("div", {}, h("strong", {}, name), " ", h("span", { class: "muted" }, subject));
  return [
    status === "resolved" ? badge(status) : badge(severity.toLowerCase(), severity),
    h("div", {}, title, message && h("div", { class: "message", tabindex: message.length > 300 && "0" }, message)),
    when(raised_at),
    suppressed > 0 && `${suppressed.toLocaleString()} ×`,
    silenced_by ? badge("paused", "silenced") : h("div", { class: "stack" }, ...deliveries.map(delivery)),
  ];
}

/** @param {Delivery} delivery */
function delivery({ sink, status, attempts, error }) {
  const label = `${sink}: ${status}${attempts > 1 ? `, ${attempts} attempts` : ""}`;
  return h("div", {}, badge(status, label), error && h("div", { class: "message" }, error));
}
