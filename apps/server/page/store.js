// The conversations, in the browser's IndexedDB, which all tabs share. Version 1:
//
//   chats:  { id, updated, model, effort, system, messages }
//   titles: { id, updated, title, waitsFor }, so that listing them reads no attachments
//
// A question is { role: "user", content, files: [{ name, url }] }, with data: URLs. Its reply is
// { role: "assistant", id, model, content, reasoning_content, isPending, note, error }.

export const VERSION = 1;
const STORES = ["chats", "titles"];

const result = request => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const opening = indexedDB.open("weir", VERSION);
opening.onupgradeneeded = () => STORES.forEach(name => opening.result.createObjectStore(name, { keyPath: "id" }));
const database = result(opening);

async function transact(mode, work) {
  const transaction = (await database).transaction(STORES, mode);
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(new Error(
      `The browser could not keep this (${transaction.error?.name}); export and delete some conversations.`));
  });
  return (await Promise.all([work(...STORES.map(name => transaction.objectStore(name))), committed]))[0];
}

export function titleOf(chat) {
  const { content, files } = chat.messages[0];
  return [...(content.trim() || files[0].name).slice(0, 400).replace(/\s+/g, " ")].slice(0, 80).join("");
}

export const get = id => transact("readonly", chats => result(chats.get(id)));
export const remove = ids =>
  transact("readwrite", (...both) => both.forEach(store => ids.forEach(id => store.delete(id))));

export async function list() {
  const all = await transact("readonly", (chats, titles) => result(titles.getAll()));
  return all.sort((a, b) => b.updated - a.updated);
}

// Changes what is stored now, whatever other tabs have done. One that is gone stays gone, unless
// there is a `fresh` one to start from.
export function update(id, change, fresh) {
  return transact("readwrite", async (chats, titles) => {
    const chat = await result(chats.get(id)) ?? fresh;
    if (!chat) return;
    change(chat);
    const last = chat.messages.at(-1);
    chats.put(chat);
    titles.put({ id, updated: chat.updated, title: titleOf(chat), waitsFor: last.isPending && last.id });
    return chat;
  });
}
