// Small helpers for the page. Text only ever becomes text nodes here.

export const $ = id => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) element.append(child);
  return element;
}

export const button = (label, onclick) => make("button", { type: "button", onclick }, label);

export function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

// Browsers offer navigator.clipboard only over HTTPS and on localhost, and colleagues have neither.
export function copyButton(text) {
  const element = button("Copy", () => {
    document.addEventListener("copy", event => {
      event.preventDefault();
      event.clipboardData.setData("text/plain", text());
    }, { once: true });
    element.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    setTimeout(() => { element.textContent = "Copy"; }, 1500);
  });
  return element;
}

export function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function size(bytes) {
  return bytes >= 2 ** 30 ? (bytes / 2 ** 30).toFixed(1) + " GiB" : Math.round(bytes / 2 ** 20) + " MiB";
}

export function duration(seconds) {
  if (seconds < 90) return Math.ceil(seconds) + " s";
  return seconds < 5400 ? Math.round(seconds / 60) + " min" : (seconds / 3600).toFixed(1) + " h";
}

export const sleep = seconds => new Promise(resolve => setTimeout(resolve, seconds * 1000));

export function randomId() {
  return [...crypto.getRandomValues(new Uint8Array(16))].map(b => b.toString(16).padStart(2, "0")).join("");
}
