// Calls the HTTP API, and names the shapes that it answers with.

/**
 * @typedef {{ by: string, reason: ?string, at: string }} Hold
 * @typedef {{ id: string, app: string, slug: string, status: string, revision: ?string, params: Record<string, string>,
 *   by: string, url: ?string, error: ?string, rollback_of: ?string, cancelled_by: ?string, fence: ?number,
 *   created_at: string, started_at: ?string, finished_at: ?string }} Deployment
 * @typedef {{ app: string, slug: string, live: ?Deployment, running: ?Deployment, queued: ?Deployment, frozen: ?Hold }} App
 * @typedef {{ name: string, role: string, apps: ?string[], signs_in: boolean }} Caller
 * @typedef {{ status: number, code: string, detail: string, deployment_id?: string, revision?: ?string,
 *   same_request?: boolean, by?: string }} Problem
 * @typedef {{ caller: Caller, signal: AbortSignal, argument: string }} Visit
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

const UNREACHABLE = { status: 503, code: "unavailable", detail: "Soloist cannot be reached. Try again shortly." };

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [more] Further headers.
 * @returns {Promise<any>}
 */
export async function call(method, path, body, more) {
  const headers = { "x-soloist-page": "1", ...more };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok) return answer;
  if (response?.status === 401 && path !== "signin") location.reload();
  throw new Refusal(answer?.code ? answer : UNREACHABLE);
}

/**
 * A path under /v1 whose interpolated parts are escaped.
 * @param {TemplateStringsArray} texts
 * @param {...(string | number)} parts
 */
export function v1(texts, ...parts) {
  return `v1/${String.raw(texts, ...parts.map(encodeURIComponent))}`;
}
