// A reply as Markdown, through marked, DOMPurify and Prism, or as plain text if the server was built
// without the first two. A document can dictate what the model writes, so HTML stays text, and an
// image becomes a link: showing a reply never loads anything.
import { copyButton, make } from "./dom.js";

const { marked, DOMPurify, Prism } = globalThis;
const MOST_PARSED = 100000, MOST_HIGHLIGHTED = 20000; // characters; a tab must not freeze

const ATTRIBUTES = ["class", "start", "align", "type", "checked", "disabled"];
const ALLOWED = {
  ALLOWED_TAGS: ("p br hr h1 h2 h3 h4 h5 h6 blockquote ul ol li input pre code strong em del a " +
    "table thead tbody tr th td").split(" "),
  ALLOWED_ATTR: ["href", ...ATTRIBUTES],
  ADD_URI_SAFE_ATTR: ATTRIBUTES,
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  RETURN_DOM_FRAGMENT: true,
};

marked?.use({
  breaks: true,
  mangle: false,
  tokenizer: { html() {}, tag() {} },
  walkTokens(token) {
    if (token.type === "image")
      Object.assign(token, { type: "link", tokens: [{ type: "text", text: token.text || "image" }] });
  },
});

function finishListing(code) {
  const pre = code.parentElement, text = code.textContent.replace(/\n$/, "");
  const listing = make("div", { className: "listing actions" }, copyButton(() => text));
  pre.replaceWith(listing);
  listing.append(pre);
  if (text.length <= MOST_HIGHLIGHTED) Prism?.highlightElement(code);
}

function parse(text) {
  const fragment = DOMPurify.sanitize(marked.parse(text), ALLOWED);
  for (const link of fragment.querySelectorAll("a")) {
    if (link.href) Object.assign(link, { title: link.href, target: "_blank", rel: "noopener noreferrer" });
    else link.replaceWith(...link.childNodes);
  }
  fragment.querySelectorAll("pre > code").forEach(finishListing);
  return fragment;
}

export function render(text) {
  try {
    if (marked && DOMPurify?.isSupported && text.length <= MOST_PARSED) return parse(text);
  } catch { /* nested past the stack */ }
  return make("p", { className: "plain" }, text);
}
