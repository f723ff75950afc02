// Asks for replies and follows them. The server keeps each one until we have stored it, so a reply
// goes on while the page is reloaded or closed.
import { randomId, sleep } from "./dom.js";
import { isLocked, request } from "./server.js";
import * as store from "./store.js";

// "progress" has a reply's id as its detail, and "change" a conversation's.
export const events = new EventTarget();
const announce = (type, detail) => events.dispatchEvent(new CustomEvent(type, { detail }));

// By a reply's id, while this tab sends or follows it: what the server last said of it.
export const latest = new Map();

export const isImage = file => /^data:image\/(png|jpeg|webp);/.test(file.url);

function questionOf({ content, files }) {
  const parts = files.map(file => isImage(file)
    ? { type: "image_url", image_url: { url: file.url } }
    : { type: "file", file: { filename: file.name, file_data: file.url } });
  return { role: "user", content: parts.length ? [...parts, { type: "text", text: content }] : content };
}

// An earlier question that got no answer is left out, with whatever made it fail.
function bodyOf(chat, thinks) {
  const messages = chat.system.trim() ? [{ role: "system", content: chat.system }] : [];
  for (let i = 0; i < chat.messages.length; i += 2) {
    const { content, reasoning_content, isPending } = chat.messages[i + 1];
    if (content || isPending) messages.push(questionOf(chat.messages[i]));
    if (content) messages.push({ role: "assistant", content, reasoning_content });
  }
  return { model: chat.model, messages, ...thinks && { reasoning_effort: chat.effort } };
}

function textSoFar(id) {
  const { content = "", reasoning_content = "" } = latest.get(id) ?? {};
  return { content, reasoning_content };
}

function outcomeOf(response, id) {
  if (response.error) return { ...textSoFar(id), error: response.error.message };
  const { message, finish_reason } = response.choices[0], usage = response.usage;
  const { state, per_second } = latest.get(id) ?? {};
  return {
    content: message.content ?? "",
    reasoning_content: message.reasoning_content ?? "",
    error: finish_reason === "length" ? "The reply reached the end of the context." : "",
    note: `${usage.completion_tokens} tokens` +
      (state === "decode" && per_second ? `, ${per_second.toFixed(1)} a second` : "") +
      `. Of the prompt's ${usage.prompt_tokens}, ${usage.prompt_tokens_details.cached_tokens} were reused.`,
  };
}

export function forget(id) {
  latest.delete(id);
  return request("replies/" + id, "DELETE").catch(() => {});
}

// Another tab may have ended it first. Only the server's whole response overrules that.
async function end(chatId, id, outcome, isWhole = false) {
  await store.update(chatId, chat => {
    const reply = chat.messages.find(message => message.id === id);
    if (reply?.isPending || (reply && isWhole)) Object.assign(reply, outcome, { isPending: false });
  });
  forget(id);
  announce("change", chatId);
}

async function poll(chatId, id) {
  while (latest.has(id)) {
    const seen = isLocked() ? { state: "unreachable" } : await request("replies/" + id)
      .catch(error => ({ state: error.status === 404 ? "lost" : "unreachable" })) ?? { state: "unreachable" };
    if (!latest.has(id)) return;
    if (seen.state === "ended") return end(chatId, id, outcomeOf(seen.response, id), true);
    if (seen.state === "lost")
      return end(chatId, id, { ...textSoFar(id), error: "The server no longer has this reply; it may have been restarted." });
    latest.set(id, { ...textSoFar(id), ...seen });
    announce("progress", id);
    await sleep(seen.state === "decode" || seen.seconds < 2 ? 0.15 : 1);
  }
}

export function follow(chatId, id) {
  if (latest.has(id)) return;
  latest.set(id, { state: "queued" });
  return poll(chatId, id);
}

export const stop = (chatId, id) => end(chatId, id, { ...textSoFar(id), note: "Stopped" });

// Keeps the first `nKept` messages, or else all; adds the question, if there is one; and resolves
// once that is stored. `settings` has the conversation's id, model, effort and system prompt.
export async function ask(settings, thinks, nKept, question) {
  const id = randomId(), dropped = [];
  latest.set(id, { state: "sending" });
  const chat = await store.update(settings.id, chat => {
    Object.assign(chat, settings, { updated: Date.now() });
    dropped.push(...chat.messages.splice(nKept ?? chat.messages.length).filter(each => each.isPending));
    if (question) chat.messages.push(question);
    chat.messages.push({ role: "assistant", id, model: chat.model, content: "", reasoning_content: "", isPending: true });
  }, question && { messages: [] });
  dropped.forEach(reply => forget(reply.id));
  if (!chat) return;
  request("replies/" + id, "POST", bodyOf(chat, thinks)).then(() => {
    if (!latest.has(id)) return forget(id); // it was stopped on its way
    announce("change", chat.id);
    return poll(chat.id, id);
  }, error => end(chat.id, id, { error: error.message }));
}
