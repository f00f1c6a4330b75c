// A deployment's live log.

import { v1 } from "./api.js";
import { fill, h } from "./dom.js";
import { badge, revision } from "./parts.js";

/** @import { Deployment } from "./api.js" */

const SHOWN_LINES = 5000;

export class Log {
  #head = h("div", { class: "row spread" }, h("h2", {}, "Log"));
  #text = h("pre", { class: "log", tabindex: "0", role: "log", "aria-live": "off", "aria-label": "Build log" });
  #error = h("div");
  element = h("section", { class: "card" }, this.#head, this.#text, this.#error);
  id = "";
  /** @type {EventSource | undefined} */
  #source;
  /** @type {string[]} */
  #lines = [];
  #frame = 0;
  /** The query that reads on. Empty when all has been read. */
  #resume = "";

  /**
   * @param {AbortSignal} signal
   * @param {() => void} changed Called when the deployment has a new state.
   */
  constructor(signal, changed) {
    this.signal = signal;
    this.changed = changed;
    signal.addEventListener("abort", () => this.#source?.close());
    // A browser opens only six connections to a host, so a hidden tab gives its one back.
    document.addEventListener("visibilitychange", () => this.#connect(), { signal });
  }

  /** @param {string} id */
  follow(id) {
    if (id === this.id) return;
    this.id = id;
    this.#lines = [];
    fill(this.#text);
    fill(this.#error);
    this.#resume = `tail=${SHOWN_LINES}`;
    this.#connect();
  }

  #connect() {
    this.#source?.close();
    if (this.signal.aborted || document.hidden || !this.#resume) return;
    const source = new EventSource(`${v1`deployments/${this.id}/events`}?${this.#resume}`);
    this.#source = source;
    source.addEventListener("log", (event) => {
      this.#resume = `after=${event.lastEventId}`;
      this.#lines.push(event.data);
      if (this.#lines.length > 2 * SHOWN_LINES) this.#lines.splice(0, SHOWN_LINES);
      this.#frame ||= setTimeout(() => this.#paint(), 30);
    });
    source.addEventListener("status", (event) => this.#show(JSON.parse(event.data)));
    source.addEventListener("end", (event) => {
      source.close();
      this.#resume = "";
      this.#show(JSON.parse(event.data));
    });
    // A browser reconnects by itself after a broken stream, but not after a 503.
    source.addEventListener("error", () => {
      if (source.readyState === EventSource.CLOSED) setTimeout(() => source === this.#source && this.#connect(), 2000);
    });
  }

  #paint() {
    this.#frame = 0;
    const text = this.#text;
    const atEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    text.textContent = this.#lines.join("\n");
    if (atEnd) text.scrollTop = text.scrollHeight;
  }

  /** @param {Deployment} deployment */
  #show(deployment) {
    const title = h("div", { class: "row" }, h("h2", {}, "Log"), revision(deployment), badge(deployment.status));
    fill(this.#head, title, h("a", { href: v1`deployments/${deployment.id}/log`, target: "_blank" }, "Whole log"));
    const replaced =
      deployment.status === "superseded" &&
      h("p", { class: "notice info" }, "This was not built: a later publish took its place.");
    fill(this.#error, replaced, deployment.error && h("p", { class: "notice error" }, deployment.error));
    this.changed();
  }
}
