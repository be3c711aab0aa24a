// Questions to the appliance.

/** An answer with a status other than 2xx. The message is the appliance's own. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * A page that was opened with a login in its address may not repeat that in its requests.
 * @param {string} path
 * @param {Record<string, string>} query Empty values are left out.
 */
export function address(path, query = {}) {
  const url = new URL(path.replace(/^\//, ""), location.origin + location.pathname);
  for (const [key, value] of Object.entries(query)) {
    if (value !== "") url.searchParams.set(key, value);
  }
  return url;
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 */
export async function getJson(path, query = {}) {
  const url = address(path, query);
  // With this header a wrong token brings no dialog of the browser's, which would come twice a second.
  const response = await fetch(url, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(4000) });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
