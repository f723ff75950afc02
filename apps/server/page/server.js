// Requests to the server, its key, and its figures. The key lasts as long as the tab.
import { $, complain, size, sleep } from "./dom.js";

// Throws an error that has the server's message, and its status if it answered.
export async function request(path, method = "GET", body = undefined) {
  const key = sessionStorage.getItem("key"), headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = "Bearer " + key;
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) })
    .catch(() => { throw new Error("The server does not answer."); });
  $("unlock").hidden = response.status !== 401;
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const message = answer?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const isLocked = () => !$("unlock").hidden;

let last = null;

function showFigures(status) {
  const asked = status.cache_hits + status.cache_misses, at = performance.now() / 1000;
  $("memory").textContent = size(status.rss_bytes);
  $("memory").title = "of a budget of " + size(status.budget_bytes);
  $("cache").textContent = asked ? `${Math.round(100 * status.cache_hits / asked)}% hits` : "–";
  $("requests").textContent = status.running + (status.queued ? `, ${status.queued} waiting` : "");
  if (last) $("disk").textContent = size(Math.max(status.read_bytes - last.bytes, 0) / (at - last.at)) + "/s";
  last = { bytes: status.read_bytes, at };
}

// Tells `onModels` of the models that can chat, every second.
export async function watch(onModels) {
  async function look() {
    try {
      const status = await request("status");
      showFigures(status);
      onModels(status.models.filter(model => !model.only_embeds));
    } catch (error) {
      $("requests").textContent = isLocked() ? "–" : error.message;
    }
  }
  $("unlock").onsubmit = async event => {
    event.preventDefault();
    const key = $("key").value.trim(), isSendable = /^[ -~\xa0-\xff]*$/.test(key);
    if (isSendable) sessionStorage.setItem("key", key);
    $("key").value = "";
    await look();
    complain(isLocked() ? "That is not this server's key." : "");
  };
  for (await look(); ; await sleep(1)) if (!document.hidden && !isLocked()) await look();
}
