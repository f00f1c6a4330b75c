import { call, KEY } from "./api.js";
import { find } from "./dom.js";

const token = /** @type {HTMLInputElement} */ (find("#token"));
token.focus();

find("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    localStorage.setItem(KEY, (await call("POST", "signin", { token: token.value })).key);
    location.reload();
  } catch (error) {
    Object.assign(find(".error"), { hidden: false, textContent: /** @type {Error} */ (error).message });
    token.select();
  }
});
