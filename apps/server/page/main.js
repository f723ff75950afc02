// Ties the page together. The store is the truth: every change goes there first, and the page is
// then drawn from it. The address's fragment names the open conversation.
import * as composer from "./composer.js";
import { $, complain, download, make, randomId } from "./dom.js";
import { asMarkdown, questionView, ReplyView } from "./messages.js";
import * as replies from "./replies.js";
import { watch } from "./server.js";
import * as store from "./store.js";

const otherTabs = new BroadcastChannel("weir");
const views = new Map(); // by a reply's id: its turn's two views
let chat, models = [], editedIndex = null, isSending = false;

const openId = () => location.hash.slice(1);
const lastReply = () => chat?.messages.at(-1);
const chosenModel = () => models.find(model => model.id === $("model").value);

// ---- Drawing ----

function keepingEnd(draw) {
  const log = $("log"), follows = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  draw();
  if (follows) log.scrollTop = log.scrollHeight;
}

function showMessages() {
  const messages = chat?.messages ?? [];
  for (const [id, [question, reply]] of views) {
    if (messages.some(message => message.id === id)) continue;
    question.remove();
    reply.element.remove();
    views.delete(id);
  }
  for (let i = 1; i < messages.length; i += 2) {
    const { id } = messages[i];
    if (!views.has(id)) {
      views.set(id, [questionView(messages[i - 1], () => edit(i - 1)), new ReplyView(() => send(i))]);
      $("log").append(views.get(id)[0], views.get(id)[1].element);
    }
    views.get(id)[1].show(messages[i], i === messages.length - 1);
  }
}

function showControls() {
  const isBusy = Boolean(lastReply()?.isPending);
  $("stop").hidden = !isBusy;
  $("send").hidden = isBusy;
  $("send").disabled = !models.length;
  $("export").disabled = $("delete").disabled = !chat;
  $("effort").hidden = !chosenModel()?.thinks;
  $("editing").hidden = editedIndex === null;
  $("instruct").classList.toggle("is-set", Boolean($("system").value.trim()));
}

function chooseModel() {
  const wanted = [chat?.model, localStorage.getItem("model"), ...models.map(model => model.id)];
  $("model").value = wanted.find(id => models.some(model => model.id === id)) ?? "";
}

function takeModels(latest) {
  const areNew = latest.map(model => model.id).join() !== models.map(model => model.id).join();
  models = latest;
  if (!models.length) complain("This server has only embedding models, which cannot chat.");
  if (areNew) {
    $("model").replaceChildren(...models.map(({ id }) => make("option", { value: id }, id)));
    chooseModel();
  }
  showControls();
}

async function refresh() {
  const id = openId(), [titles, stored] = await Promise.all([store.list(), store.get(id)]);
  if (id !== openId()) return;
  chat = stored;
  $("chats").replaceChildren(...titles.map(each => make("li", {}, make("a", {
    href: "#" + each.id, title: each.title, className: each.waitsFor ? "is-waiting" : "",
    ariaCurrent: each.id === id ? "page" : null,
  }, each.title))));
  $("export-all").disabled = $("delete-all").disabled = !titles.length;
  for (const each of titles) if (each.waitsFor) replies.follow(each.id, each.waitsFor);
  keepingEnd(showMessages);
  showControls();
}

function changed() {
  otherTabs.postMessage(null);
  return refresh();
}

async function open() {
  if (editedIndex !== null) edit(null);
  complain("");
  await refresh();
  $("system").value = chat?.system ?? "";
  $("effort").value = chat?.effort ?? "low";
  chooseModel();
  showControls();
  $("log").scrollTop = $("log").scrollHeight;
}

// ---- What the user does ----

const settings = () => ({ model: $("model").value, effort: $("effort").value, system: $("system").value });

function edit(index) {
  editedIndex = index;
  composer.set(chat?.messages[index]);
  showControls();
}

// Without a question, the one that is last after `nKept` messages is asked again.
async function send(nKept, question) {
  const model = chosenModel();
  if (isSending || !model || lastReply()?.isPending) return;
  if (question?.files.some(replies.isImage) && !model.takes_images)
    return complain("This model takes no images; remove them, or choose another model.");
  isSending = true;
  try {
    const id = chat?.id ?? randomId();
    complain("");
    await replies.ask({ id, ...settings() }, model.thinks, nKept, question);
    history.replaceState(null, "", "#" + id);
    if (question) edit(null);
    await refresh();
    $("log").scrollTop = $("log").scrollHeight;
  } finally {
    isSending = false;
  }
}

async function remove(isChosen) {
  const chosen = (await store.list()).filter(isChosen);
  await store.remove(chosen.map(({ id }) => id));
  for (const { waitsFor } of chosen) if (waitsFor) replies.forget(waitsFor);
  location.hash = "";
  await changed();
}

// One conversation at a time, since a string has a limit that attachments can reach.
async function exportAll() {
  const parts = [];
  for (const { id } of await store.list())
    parts.push(parts.length ? "," : "", new Blob([JSON.stringify(await store.get(id) ?? null)]));
  download("weir-conversations.json", "application/json",
    [`{"version":${store.VERSION},"conversations":[`, ...parts, "]}\n"]);
}

$("ask").onsubmit = async event => {
  event.preventDefault();
  const question = await composer.question();
  if (question) await send(editedIndex, question);
};
$("stop").onclick = () => replies.stop(chat.id, lastReply().id);
$("cancel").onclick = () => edit(null);
$("model").onchange = $("effort").onchange = $("system").onchange = async () => {
  const chosen = settings();
  localStorage.setItem("model", chosen.model);
  showControls();
  if (chat) await store.update(chat.id, stored => Object.assign(stored, chosen));
  await changed();
};
$("instruct").onclick = () => {
  $("instruct").ariaExpanded = $("system").hidden;
  $("system").hidden = !$("system").hidden;
  $("system").focus();
};
$("clear").onclick = () => { location.hash = ""; $("text").focus(); };
$("export").onclick = () =>
  download(store.titleOf(chat).replace(/[^\p{L}\p{N}]+/gu, " ").trim() + ".md", "text/markdown", [asMarkdown(chat)]);
$("export-all").onclick = exportAll;
$("delete").onclick = () => confirm("Delete this conversation?") && remove(({ id }) => id === openId());
$("delete-all").onclick = () => confirm("Delete every conversation in this browser?") && remove(() => true);
$("menu").onclick = () => document.body.classList.add("shows-chats");
$("sidebar").onclick = () => document.body.classList.remove("shows-chats");

replies.events.addEventListener("change", changed);
replies.events.addEventListener("progress", ({ detail: id }) => {
  if (lastReply()?.id === id) keepingEnd(() => views.get(id)[1].show(lastReply(), true));
});
otherTabs.onmessage = refresh;
addEventListener("hashchange", open);
addEventListener("unhandledrejection", event => complain(event.reason.message));
open().then(() => watch(takeModels));
