// Questions and replies on the page, and as Markdown.
import { button, copyButton, duration, make } from "./dom.js";
import { render } from "./markdown.js";
import { isImage, latest } from "./replies.js";
import { titleOf } from "./store.js";

export function questionView({ content, files }, onEdit) {
  const shown = files.map(file => isImage(file)
    ? make("img", { src: file.url, alt: file.name })
    : make("span", { className: "file", title: file.name }, file.name));
  return make("article", { className: "user" },
    make("div", { className: "files row" }, shown),
    make("div", { className: "question", dir: "auto" }, content),
    make("div", { className: "row actions" }, copyButton(() => content), button("Edit", onEdit)));
}

function describe({ state, done, total, per_second, seconds_left }) {
  const left = seconds_left ? `, ${duration(seconds_left)} left` : "";
  return {
    sending: "Sending",
    queued: "Waiting for the model",
    loading: "Loading the model" + left,
    prefill: `Reading the prompt: ${done} of ${total} tokens` + left,
    decode: `${done} tokens` + (per_second ? `, ${per_second.toFixed(1)} a second` : ""),
    unreachable: "Waiting for the server",
  }[state];
}

export class ReplyView {
  thought = make("div", { className: "thought", dir: "auto" });
  fold = make("details", {}, make("summary", {}, "Thinking"), this.thought);
  answer = make("div", { className: "answer", dir: "auto" });
  failure = make("p", { className: "failure" });
  bar = make("progress");
  note = make("span", { className: "note" });
  copy = copyButton(() => this.content);
  content = "";

  constructor(onRetry) {
    this.retry = button("Retry", onRetry);
    this.element = make("article", { className: "assistant" }, this.fold, this.answer, this.failure, this.bar,
      make("div", { className: "row actions" }, this.copy, this.retry, this.note));
  }

  // What has not changed is left alone, so that a selection survives.
  show(reply, isLast) {
    const progress = reply.isPending ? latest.get(reply.id) ?? { state: "queued" } : null;
    const { content, reasoning_content } = { ...reply, ...progress };
    if (content !== this.content) this.answer.replaceChildren(render(this.content = content));
    if (this.thought.textContent !== reasoning_content) this.thought.textContent = reasoning_content;
    this.fold.hidden = !reasoning_content;
    this.failure.textContent = reply.error ?? "";
    this.bar.hidden = !progress || progress.state === "decode";
    if (progress?.total) Object.assign(this.bar, { max: progress.total, value: progress.done });
    else this.bar.removeAttribute("value");
    this.note.textContent = progress ? describe(progress) : reply.note ?? "";
    this.note.title = reply.model;
    this.copy.hidden = Boolean(progress) || !content;
    this.retry.hidden = Boolean(progress) || !isLast;
  }
}

export function asMarkdown(chat) {
  const parts = [`# ${titleOf(chat)}`, ...chat.system.trim() ? ["## System prompt", chat.system] : []];
  for (const { role, model, files = [], content } of chat.messages)
    parts.push(role === "user" ? "## You" : `## ${model}`, ...files.map(file => `Attached: ${file.name}`), content);
  return parts.filter(Boolean).join("\n\n") + "\n";
}
