// Pieces that several views share.

import { call, Refusal } from "./api.js";
import { fill, find, h } from "./dom.js";

/** @import { Deployment, Page } from "./api.js" */
/** @import { Child } from "./dom.js" */

const REFRESH_MILLIS = 2000;

// A button that is drawn anew between press and release loses its click, so drawing waits.
/** @type {Promise<unknown>} */
let pressEnded = Promise.resolve();
addEventListener("pointerdown", () => {
  pressEnded = new Promise((resolve) => {
    addEventListener("pointerup", () => setTimeout(resolve, 50), { once: true });
    setTimeout(resolve, 1500);
  });
});

/**
 * Draws what `load` gives, now and whenever it changes. Gives a function that loads at once.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(value: T) => void} draw
 * @returns {(redraw?: boolean) => Promise<void>}
 */
export function keepFresh(signal, load, draw) {
  let [shown, asked, timer] = ["", 0, 0];
  const refresh = async (redraw = false) => {
    clearTimeout(timer);
    if (signal.aborted) return;
    if (redraw) shown = "";
    const turn = ++asked;
    try {
      const value = await load();
      await pressEnded;
      if (turn !== asked || signal.aborted) return;
      find("#outage").hidden = true;
      const text = JSON.stringify(value);
      if (text !== shown) draw(value);
      shown = text;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (turn !== asked || signal.aborted) return;
      Object.assign(find("#outage"), { hidden: false, textContent: error.message });
    }
    timer = setTimeout(refresh, REFRESH_MILLIS * (document.hidden ? 5 : 1));
  };
  refresh();
  return refresh;
}

/**
 * A list that stays fresh, with buttons for its pages.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => string} path It ends in a query.
 * @param {(items: T[]) => Child} draw
 * @param {(items: T[]) => boolean} [hasMore] For a list whose `next` is never null.
 */
export function paged(signal, path, draw, hasMore = () => true) {
  const element = h("div");
  const cursors = [""];
  /** @type {(label: string, move: () => void) => Child} */
  const turn = (label, move) =>
    button(label, () => {
      move();
      return refresh();
    });
  const refresh = keepFresh(
    signal,
    () => call("GET", `${path()}&cursor=${encodeURIComponent(cursors.at(-1) ?? "")}`),
    (/** @type {Page<T>} */ { items, next }) => {
      const back = cursors.length > 1 && turn("Previous", () => cursors.pop());
      const forth = next && hasMore(items) && turn("Next", () => cursors.push(next));
      fill(element, draw(items), (back || forth) && h("div", { class: "row end" }, back, forth));
    },
  );
  const restart = () => {
    cursors.length = 1;
    return refresh(true);
  };
  return { element, refresh, restart };
}

/**
 * @template T
 * @param {string[]} titles
 * @param {T[]} items
 * @param {(item: T) => Child[]} cells
 * @param {Child} empty
 */
export function table(titles, items, cells, empty) {
  if (!items.length) return h("p", { class: "card empty" }, empty);
  const row = (/** @type {T} */ item) =>
    h("tr", {}, ...cells(item).map((cell, at) => h("td", { "data-title": titles[at] }, cell && h("div", {}, cell))));
  const head = h("thead", {}, h("tr", {}, ...titles.map((title) => h("th", { scope: "col" }, title))));
  return h("div", { class: "card flush" }, h("table", {}, head, h("tbody", {}, ...items.map(row))));
}

/**
 * @param {string} title
 * @param {...Child} beside
 */
export function heading(title, ...beside) {
  document.title = `${title} · Soloist`;
  return h("div", { class: "heading" }, h("h1", {}, title), ...beside);
}

/**
 * @param {string} state
 * @param {string} [label]
 */
export function badge(state, label = state) {
  return h("span", { class: `badge ${state}` }, label);
}

/** @param {{ by: string, on_behalf_of?: ?string }} asker */
export function who({ by, on_behalf_of }) {
  return on_behalf_of ? `${by} for ${on_behalf_of}` : by;
}

/** @param {Deployment} deployment */
export function revision(deployment) {
  return h("code", { title: deployment.id }, deployment.revision ?? `#${deployment.id.slice(-6)}`);
}

/**
 * The second click of a double click does nothing, and a refusal is shown in a dialog.
 * @param {string} label
 * @param {() => unknown} act
 * @param {Record<string, unknown>} [attributes]
 */
export function button(label, act, attributes = {}) {
  const click = async (/** @type {MouseEvent} */ event) => {
    event.preventDefault();
    try {
      if (event.detail < 2) await act();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      await ask("That did not work", error.message, "OK");
    }
  };
  return h("button", { type: "button", "data-key": label, ...attributes, click }, label);
}

/**
 * Asks in a dialog. Gives the field's text, or null if the user backed out.
 * @param {string} title
 * @param {string} text
 * @param {string} confirm
 * @param {string} [field] The label of a text field.
 * @returns {Promise<?string>}
 */
export function ask(title, text, confirm, field) {
  const input = h("input", { autocomplete: "off", autocapitalize: "off" });
  const back = confirm !== "OK" && button("Back", () => dialog.close());
  const yes = button(confirm, () => dialog.close("yes"), { type: "submit", class: "primary" });
  const form = h("form", {}, h("h2", {}, title), h("p", {}, text), field && h("label", {}, field, input));
  form.append(h("div", { class: "row end" }, back, yes));
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes" ? input.value.trim() : null);
    });
  });
}
