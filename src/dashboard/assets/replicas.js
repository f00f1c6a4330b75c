// The replicas, and how the one that answers sees its stores and actors.

import { call, v1 } from "./api.js";
import { fill, h, when } from "./dom.js";
import { badge, heading, keepFresh, table } from "./parts.js";

/** @import { Page, Visit } from "./api.js" */

/**
 * @typedef {{ up: boolean, error: ?string }} Store
 * @typedef {{ postgres: Store, redis: ?Store, actors: Record<string, { running: boolean, restarts: number }> }} Health
 * @typedef {{ name: string, version: string, present: boolean, draining: boolean, leases: number, started_at: string }} Replica
 */

/** @param {Visit} visit */
export function replicas({ signal }) {
  const [stores, list] = [h("div", { class: "slots" }), h("div")];
  keepFresh(
    signal,
    () => call("GET", v1`health`),
    (/** @type {Health} */ health) =>
      fill(stores, store("PostgreSQL", health.postgres), store("Redis", health.redis), actors(health)),
  );
  keepFresh(
    signal,
    () => call("GET", v1`replicas`),
    (/** @type {Page<Replica>} */ { items }) =>
      fill(list, table(["Replica", "State", "Builds and runs", "Version", "Started"], items, cells, "No replicas.")),
  );
  return [heading("Replicas"), stores, list];
}

/**
 * @param {string} name
 * @param {?Store} health
 */
function store(name, health) {
  const state = health ? badge(health.up ? "up" : "down") : h("span", { class: "muted" }, "Not configured");
  return h(
    "section",
    { class: "card" },
    h("h2", {}, name),
    h("p", {}, state),
    health?.error && h("div", { class: "message" }, health.error),
  );
}

/** @param {Health} health */
function actors({ actors }) {
  const badges = Object.entries(actors).map(([name, { running, restarts }]) =>
    badge(running ? "up" : "down", restarts ? `${name}, ${restarts} restarts` : name),
  );
  return h("section", { class: "card" }, h("h2", {}, "Actors"), h("p", { class: "row" }, ...badges));
}

/** @param {Replica} replica */
function cells({ name, version, present, draining, leases, started_at }) {
  const state = present ? badge(draining ? "draining" : "up") : badge("down", "silent");
  return [h("strong", {}, name), state, String(leases), version, when(started_at)];
}
