// One app: what is live, running and queued, its log and its history.

import { Publisher } from "./actions.js";
import { call, Refusal, v1 } from "./api.js";
import { fill, h, length, when } from "./dom.js";
import { Log } from "./log.js";
import { ask, badge, button, heading, keepFresh, paged, revision, who } from "./parts.js";

/** @import { App, Deployment, Visit } from "./api.js" */
/** @import { Child } from "./dom.js" */

/**
 * Gives `fallback` for an app that has never been published.
 * @template T
 * @param {Promise<T>} loading
 * @param {T} fallback
 */
function orElse(loading, fallback) {
  return loading.catch((error) => {
    if (error instanceof Refusal && error.problem.code === "not_found") return fallback;
    throw error;
  });
}

/** @param {Visit} visit */
export function app({ caller, signal, argument: id, item }) {
  const [top, slots, form, past] = [h("div"), h("div", { class: "slots" }), h("div"), h("div")];
  const mayPublish = caller.role !== "read";
  /** @type {?ReturnType<typeof paged<Deployment>>} */
  let history = null;
  /** @type {?App} */
  let state = null;
  // Until the user starts or picks a deployment, the log moves on to each new build.
  let picked = Boolean(item);
  let edited = false;
  /** @type {string | undefined} */
  let modelId = "";
  form.addEventListener("input", () => {
    edited = true;
  });

  const refresh = () => Promise.all([refreshApp(), history?.refresh(true)]);
  const log = new Log(signal, refresh);
  if (item) log.follow(item);
  const pick = (/** @type {string} */ deployment, keep = true) => {
    picked = keep;
    log.follow(deployment);
    refresh();
  };
  const publisher = new Publisher(id, pick);
  /** @type {(method: string, path: string, body?: object) => Promise<unknown>} */
  const change = (method, path, body) => call(method, path, body).then(refresh);

  /** @param {?Deployment} to */
  const rollBack = async (to) => {
    const target = to ? `revision ${to.revision ?? to.id}` : "the release before the live one";
    if ((await ask("Roll back", `This publishes ${target} again.`, "Roll back")) === null) return;
    await publisher.send("rollback", { to: to?.id });
  };
  const freeze = async () => {
    const reason = await ask(
      "Freeze",
      "No build starts until the app is unfrozen. A running one goes on.",
      "Freeze",
      "Reason",
    );
    if (reason !== null) await change("PUT", v1`apps/${id}/freeze`, { reason: reason || null });
  };
  /** @param {?Deployment} held */
  const cancel = (held) => {
    const force = Boolean(held?.cancelled_by);
    if (!held || !mayPublish || (force && caller.role !== "admin")) return null;
    const next = held.id === state?.running?.id && state.queued;
    const then = next ? ` The queued publish of ${next.revision ?? next.id} starts next.` : "";
    const [label, text] = force
      ? ["Force", "This frees the app although the build may still be running."]
      : ["Cancel", `This stops the publish that ${held.by} started. What it has changed so far is not undone.`];
    const act = async () => {
      if ((await ask(`${label}?`, text + then, force ? "Free the app" : "Cancel the publish")) === null) return;
      await change("POST", v1`deployments/${held.id}/cancel`, { force });
    };
    return button(label, act, { "data-key": `cancel-${held.id}`, class: "small" });
  };

  /** @param {?App} app */
  const draw = (app) => {
    state = app;
    const { live = null, running = null, queued = null, frozen = null } = app ?? {};
    const unfreeze = async () => {
      const waiting = [running, queued].flatMap((held) =>
        held?.status === "queued" ? [held.revision ?? held.id] : [],
      );
      const text = `This lets the queued publish of ${waiting.join(", and then ")} start.`;
      if (waiting.length && (await ask("Unfreeze?", text, "Unfreeze and start")) === null) return;
      await change("DELETE", v1`apps/${id}/freeze`);
    };
    const freezer =
      app && caller.role === "admin" && (frozen ? button("Unfreeze", unfreeze) : button("Freeze", freeze));
    const slug = h("span", { class: "muted grow" }, app ? `slug ${app.slug}` : "not published yet");
    const until = frozen?.until ? ` until ${new Date(frozen.until).toLocaleString()}` : "";
    const reason = frozen && `Frozen by ${who(frozen)}${until}${frozen.reason ? `: ${frozen.reason}` : ""}`;
    const owner = running?.runner === "caller" ? "caller" : "replica";
    const absence = app?.absence && `The ${owner} that runs this build is not heard from, and may be dead.`;
    const back = live && mayPublish && button("Roll back", () => rollBack(null));
    fill(
      top,
      heading(id, slug, back, freezer),
      ...[reason, absence].map((text) => text && h("p", { class: "notice info" }, text)),
    );
    fill(
      slots,
      slot("Live", live, address(live)),
      slot(running?.status === "queued" ? "Waiting" : "Running", running, cancel(running)),
      slot("Queued", queued, cancel(queued)),
    );
    // An untouched form follows the latest request, or Publish would put an old release back.
    const model = running ?? live;
    if (mayPublish && !edited && modelId !== model?.id) fill(form, publisher.form(model));
    modelId = model?.id;
    if (running && !picked) log.follow(running.id);
    if (!running) publisher.notices.querySelector(".info:not(:has(button))")?.remove();
    // The timeline marks the live release, so it is drawn again too.
    history?.refresh(true);
    if (app && !history) {
      history = paged(signal, () => v1`apps/${id}/deployments?limit=${12}`, timeline);
      fill(past, h("section", { class: "card" }, h("h2", {}, "History"), history.element));
    }
  };

  /** @param {Deployment[]} deployments */
  const timeline = (deployments) => {
    if (!log.id && deployments.length) log.follow(deployments[0].id);
    const longest = Math.max(...deployments.map((deployment) => spans(deployment).reduce((a, b) => a + b)));
    const entry = (/** @type {Deployment} */ deployment) => {
      const isLive = deployment.id === state?.live?.id;
      const key = { "data-key": `back-${deployment.id}`, class: "small" };
      // After a failed attempt, the live release is one to return to.
      const isLatest = isLive && deployment.id === deployments[0].id;
      const back =
        mayPublish &&
        deployment.status === "succeeded" &&
        !isLatest &&
        button("Roll back to this", () => rollBack(deployment), key);
      return event(deployment, { longest, isLive, isShown: deployment.id === log.id }, () => pick(deployment.id), back);
    };
    return h("ol", { class: "timeline" }, ...deployments.map(entry));
  };

  const refreshApp = keepFresh(signal, () => orElse(call("GET", v1`apps/${id}`), null), draw);
  return [top, slots, h("div", { class: "columns" }, h("div", {}, form, publisher.notices, log.element), past)];
}

/**
 * An orchestrator's address becomes a link only if it is a web address.
 * @param {?Deployment} live
 */
function address(live) {
  return (
    live?.url &&
    /^https?:\/\//i.test(live.url) &&
    h("a", { href: live.url, target: "_blank", rel: "noreferrer" }, "Visit")
  );
}

/**
 * @param {string} title
 * @param {?Deployment} held
 * @param {Child} action
 */
function slot(title, held, action) {
  const head = h("div", { class: "row spread" }, h("h2", {}, title), action);
  if (!held) return h("section", { class: "card vacant" }, head, h("p", { class: "muted" }, "Nothing"));
  const stopping = held.cancelled_by && !held.finished_at;
  const what = h("p", { class: "row" }, revision(held), badge(held.status, stopping ? "stopping" : held.status));
  return h(
    "section",
    { class: "card" },
    head,
    what,
    held.waiting && h("p", {}, whyWaiting(held.waiting)),
    h("p", { class: "muted" }, `${held.runner === "caller" ? "run " : ""}by ${who(held)}, `, when(held.created_at)),
  );
}

/** @param {{ reason: string, ahead: number }} waiting */
function whyWaiting({ reason, ahead }) {
  if (reason === "room") return ahead ? `Waits for room, behind ${ahead} of its tenant.` : "Waits for room.";
  if (reason === "freeze") return "Waits for the freeze to end.";
  return reason === "holder" ? "Waits for the deployment before it." : "Waits for its caller to start it.";
}

/**
 * The milliseconds that it waited, and that it built.
 * @param {Deployment} deployment
 */
function spans({ created_at, started_at, finished_at }) {
  const end = finished_at ? Date.parse(finished_at) : Date.now();
  const start = started_at ? Date.parse(started_at) : end;
  return [start - Date.parse(created_at), end - start];
}

/**
 * @param {Deployment} deployment
 * @param {{ longest: number, isLive: boolean, isShown: boolean }} place
 * @param {() => void} pick
 * @param {Child} action
 */
function event(deployment, { longest, isLive, isShown }, pick, action) {
  const { id, status, rollback_of, created_at, started_at, finished_at } = deployment;
  const [waited, built] = spans(deployment);
  const bar = h("span", { class: "bar" }, h("span", { class: "waited" }), h("span", { class: "built" }));
  bar.style.setProperty("--waited", `${(100 * waited) / longest}%`);
  bar.style.setProperty("--built", `${(100 * built) / longest}%`);
  const took = started_at && finished_at ? `, took ${length(built)}` : "";
  const open = h(
    "button",
    { type: "button", class: "plain", "data-key": id, "aria-pressed": String(isShown), click: pick },
    h("span", { class: "row" }, revision(deployment), badge(status, isLive ? "live" : status)),
    h("span", { class: "muted" }, `${rollback_of ? "rollback " : ""}by ${who(deployment)}, `, when(created_at), took),
    bar,
  );
  return h("li", { class: status }, open, isShown && action);
}
