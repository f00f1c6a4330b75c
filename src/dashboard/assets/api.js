// Calls the HTTP API, and names the shapes that it answers with.

/**
 * @typedef {{ by: string, reason: ?string, at: string, on_behalf_of?: string, until?: string }} Hold
 * @typedef {{ id: string, app: string, slug: string, status: string, revision: ?string, params: Record<string, string>,
 *   by: string, url: ?string, error: ?string, rollback_of: ?string, cancelled_by: ?string, fence: ?number, runner: string,
 *   on_behalf_of: ?string, waiting?: { reason: string, ahead: number },
 *   created_at: string, started_at: ?string, finished_at: ?string }} Deployment
 * @typedef {{ app: string, slug: string, live: ?Deployment, running: ?Deployment, queued: ?Deployment, frozen: ?Hold,
 *   absence: ?{ since: ?string, abandoned_at: ?string } }} App
 * @typedef {{ name: string, role: string, apps: ?string[], signs_in: boolean }} Caller
 * @typedef {{ status: number, code: string, detail: string, deployment_id?: string, revision?: ?string,
 *   same_request?: boolean, rollback_to?: string, by?: string, choices?: { id: string, revision: ?string }[] }} Problem
 * @typedef {{ caller: Caller, signal: AbortSignal, argument: string, item: string }} Visit
 */

/**
 * @template T
 * @typedef {{ items: T[], next: ?string }} Page
 */

export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/** Where the sign-in's key is kept. Changes need it beside the cookie. */
export const KEY = "soloist-key";
const TIME_LIMIT_MILLIS = 15_000;
const UNREACHABLE = { status: 503, code: "unavailable", detail: "Soloist cannot be reached. Try again shortly." };

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [more] Further headers.
 * @returns {Promise<any>}
 */
export async function call(method, path, body, more) {
  const headers = { "x-soloist-page": localStorage.getItem(KEY) ?? "none", ...more };
  const response = await fetch(path, {
    method,
    headers,
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIME_LIMIT_MILLIS),
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok) return answer;
  if (response?.status === 401 && path !== "signin" && path !== "signout") await signOut();
  throw new Refusal(answer?.code ? answer : UNREACHABLE);
}

export async function signOut() {
  localStorage.removeItem(KEY);
  await call("POST", "signout");
  location.reload();
}

/**
 * A path under /v1 whose interpolated parts are escaped.
 * @param {TemplateStringsArray} texts
 * @param {...(string | number)} parts
 */
export function v1(texts, ...parts) {
  return `v1/${String.raw(texts, ...parts.map(encodeURIComponent))}`;
}
