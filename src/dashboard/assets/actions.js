// Publishing and rolling back from the page. A lost race is followed, and is never shown as an error.

import { call, Refusal, v1 } from "./api.js";
import { fill, h } from "./dom.js";
import { ask, button } from "./parts.js";

/** @import { Deployment } from "./api.js" */
/** @import { Child } from "./dom.js" */

const ATTEMPTS = 5;

export class Publisher {
  notices = h("div", { "aria-live": "polite" });
  #busy = false;

  /**
   * @param {string} app
   * @param {(id: string, isOwn: boolean) => void} follow
   */
  constructor(app, follow) {
    this.app = app;
    this.follow = follow;
  }

  /**
   * @param {"publish" | "rollback"} action
   * @param {object} body
   */
  async send(action, body) {
    if (this.#busy) return;
    this.#busy = true;
    try {
      const { id } = await this.#post(action, body);
      fill(this.notices);
      this.follow(id, true);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#explain(error, action, body);
    } finally {
      this.#busy = false;
    }
  }

  /**
   * The key makes it safe to repeat a request whose reply was lost.
   * @param {string} action
   * @param {object} body
   * @returns {Promise<Deployment>}
   */
  async #post(action, body) {
    const key = { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
    for (let attempt = 1; ; attempt++) {
      try {
        return await call("POST", v1`apps/${this.app}/${action}`, body, key);
      } catch (error) {
        if (!(error instanceof Refusal) || error.problem.status !== 503 || attempt === ATTEMPTS) throw error;
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
    }
  }

  /**
   * @param {Refusal} refusal
   * @param {"publish" | "rollback"} action
   * @param {object} body
   */
  #explain({ problem }, action, body) {
    if (problem.deployment_id) this.follow(problem.deployment_id, Boolean(problem.same_request));
    if (problem.same_request) {
      this.#say("info", `${problem.by} had already started this publish. You are following that build.`);
    } else if (problem.deployment_id) {
      const what = problem.revision ? `revision ${problem.revision}` : "no revision named";
      const queue = button("Queue mine", () =>
        this.send(action, { ...body, to: problem.rollback_to, if_busy: "queue" }),
      );
      this.#say("info", `${problem.by} is publishing another request (${what}). Yours has not started.`, queue);
    } else if (problem.code === "slug_taken") {
      const rename = async () => {
        const slug = await ask(
          "Rename",
          "The slug is the app's link name. No two apps share one.",
          "Publish",
          "New slug",
        );
        if (slug) await this.send(action, { ...body, slug });
      };
      this.#say("error", problem.detail, button("Rename", rename));
    } else if (problem.choices) {
      const choose = problem.choices.map(({ id, revision }) =>
        button(`Roll back to ${revision ?? id}`, () => this.send(action, { ...body, to: id })),
      );
      const text = 'The last attempt did not succeed, so "back" can mean two things. Choose a release.';
      this.#say("error", text, h("span", { class: "row" }, ...choose));
    } else {
      this.#say("error", problem.detail);
    }
  }

  /**
   * @param {"info" | "error"} kind
   * @param {string} text
   * @param {Child} [offer]
   */
  #say(kind, text, offer) {
    fill(this.notices, h("div", { class: `notice ${kind}` }, h("span", {}, text), offer));
  }

  /**
   * A form that starts out as the request of `model`.
   * @param {?Deployment} model
   */
  form(model) {
    const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
    const revision = h("input", {
      ...plain,
      name: "revision",
      "data-key": "revision",
      value: model?.revision,
      placeholder: "A commit or a tag",
    });
    const slug = h("input", { ...plain, name: "slug", placeholder: model?.slug ?? this.app.toLowerCase() });
    const lines = Object.entries(model?.params ?? {}).map((pair) => pair.join("="));
    const params = h("textarea", { ...plain, name: "params", rows: 3, placeholder: "NAME=value" }, lines.join("\n"));
    const untouched = params.value;
    const publish = () => {
      const pairs = params.value.split("\n").flatMap((line) => (line.trim() ? [line.split("=")] : []));
      // A value can hold line breaks, so untouched params are sent as they came.
      const edited = params.value !== untouched;
      if (edited && pairs.some((pair) => pair.length < 2)) return this.#say("error", "Write each param as NAME=value.");
      const given = edited ? Object.fromEntries(pairs.map(([name, ...rest]) => [name, rest.join("=")])) : model?.params;
      return this.send("publish", {
        revision: revision.value.trim() || null,
        slug: slug.value.trim() || null,
        params: given,
      });
    };
    const submit = button("Publish", publish, { type: "submit", class: "primary" });
    const summary = h("summary", {}, "Slug and params");
    const more = h(
      "details",
      { open: lines.length > 0 },
      summary,
      h("label", {}, "Slug", slug),
      h("label", {}, "Params", params),
    );
    return h(
      "form",
      { class: "card" },
      h("div", { class: "publish" }, h("label", {}, "Revision", revision), submit),
      more,
    );
  }
}
