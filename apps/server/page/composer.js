// The message that is being written, and its attachments.
import { $, complain, make } from "./dom.js";
import { isImage } from "./replies.js";

let files = [], reading = Promise.resolve();

function showFiles() {
  $("attached").replaceChildren(...files.map(file => make("button", {
    type: "button", className: "file", title: "Remove " + file.name,
    onclick() { files = files.filter(each => each !== file); showFiles(); },
  }, isImage(file) ? make("img", { src: file.url, alt: file.name }) : file.name)));
}

export function set(question = { content: "", files: [] }) {
  sessionStorage.removeItem("draft");
  $("text").value = question.content;
  files = [...question.files];
  showFiles();
  $("text").focus();
}

// Null if there is nothing to send.
export async function question() {
  await reading;
  return $("text").value.trim() || files.length ? { role: "user", content: $("text").value, files } : null;
}

async function read(chosen) {
  for (const file of chosen) {
    const reader = new FileReader();
    await new Promise(resolve => { reader.onloadend = resolve; reader.readAsDataURL(file); });
    if (reader.error || !file.size) complain(`${file.name} is empty or a folder, so it was left out.`);
    else files.push({ name: file.name, url: reader.result });
    showFiles();
  }
}

function attach(list) {
  const chosen = [...list];
  complain("");
  reading = reading.then(() => read(chosen));
}

$("text").value = sessionStorage.getItem("draft") ?? "";
addEventListener("pagehide", () => sessionStorage.setItem("draft", $("text").value));
$("text").onkeydown = event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};
$("text").onpaste = ({ clipboardData }) => {
  if (!clipboardData.types.includes("text/plain")) attach(clipboardData.files);
};
$("attach").onclick = () => $("files").click();
$("files").onchange = () => { attach($("files").files); $("files").value = ""; };
document.ondragover = document.ondrop = event => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (event.type === "drop") attach(event.dataTransfer.files);
};
