// Shows the view that the address names.

import { alerts } from "./alerts.js";
import { call, signOut, v1 } from "./api.js";
import { app } from "./app.js";
import { apps } from "./apps.js";
import { fill, find, h } from "./dom.js";
import { events } from "./events.js";
import { jobs } from "./jobs.js";
import { button, keepFresh } from "./parts.js";
import { replicas } from "./replicas.js";
import { workspaces } from "./workspaces.js";

/** @import { Caller, Visit } from "./api.js" */

/** @type {Record<string, (visit: Visit) => Node[]>} */
const VIEWS = { apps, events, alerts, jobs, workspaces, replicas };
let leaving = new AbortController();

/** @param {Caller} caller */
function show(caller) {
  const sections = caller.role === "alert" ? ["alerts"] : caller.apps ? ["apps", "events"] : Object.keys(VIEWS);
  const [, asked, argument = "", item = ""] = location.hash.split("/");
  const section = sections.includes(asked) ? asked : sections[0];
  const link = (/** @type {string} */ name) =>
    h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, name[0].toUpperCase() + name.slice(1));
  fill(find("nav"), ...sections.map(link));
  leaving.abort();
  leaving = new AbortController();
  const view = section === "apps" && argument ? app : VIEWS[section];
  fill(find("main"), ...view({ caller, signal: leaving.signal, argument, item }));
}

keepFresh(
  leaving.signal,
  () => call("GET", v1`me`),
  (/** @type {Caller} */ caller) => {
    if (caller.signs_in)
      fill(
        find("#caller"),
        h("span", { class: "muted" }, caller.name),
        button("Sign out", signOut, { class: "small" }),
      );
    addEventListener("hashchange", () => {
      show(caller);
      find("main").focus({ preventScroll: true });
      scrollTo(0, 0);
    });
    show(caller);
  },
);
