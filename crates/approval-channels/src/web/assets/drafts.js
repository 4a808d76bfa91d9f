// What an approver has typed in a card outlives a reload, a redrawn form and the way to the editor and back. It is
// kept for the tab, until it has been sent or they have been shown that it was not.

import { all, make, one } from "./dom.js";

const fields = (card) => all("textarea[name]", card);
const read = (card) => JSON.parse(sessionStorage.getItem(card.dataset.first)) ?? { typed: {} };
const write = (card, draft) => sessionStorage.setItem(card.dataset.first, JSON.stringify(draft));

export const forget = (card) => sessionStorage.removeItem(card.dataset.first);

// Whether it may have reached the server, as far as this page knows.
export const markSent = (card, isSent) => write(card, { ...read(card), isSent });

export function dropEdit(card) {
  write(card, { typed: Object.fromEntries(Object.entries(read(card).typed).filter(([, it]) => it.name === "note")) });
}

// By label, since a note for the agent is no answer to "How do you know?".
export function keep(field) {
  const card = field.closest(".card");
  if (!card || !field.matches("textarea[name]")) return;
  const { typed } = read(card);
  typed[field.ariaLabel] = { name: field.name, value: field.value };
  if (field.value === field.defaultValue) delete typed[field.ariaLabel];
  write(card, { typed });
}

export function restore(card) {
  const { typed, isSent } = read(card);
  const isWaiting = one("[value=approve], [value=reject], .allow", card);
  if (isSent && !isWaiting && one(".answer[data-mine]", card)) return forget(card);
  for (const field of fields(card)) {
    const value = typed[field.ariaLabel]?.value;
    if (value !== undefined && field.value !== value) field.value = value;
    delete typed[field.ariaLabel];
  }
  if (isWaiting || !Object.keys(typed).length) return;
  const copies = Object.entries(typed).map(([label, { value }]) =>
    make("label", {}, label.replace(" (optional)", ""), make("textarea", { value, rows: value.split("\n").length })));
  one(".unsent", card)?.remove();
  card.append(make("section", { className: "unsent" }, make("h3", {}, "What you typed was not sent"), ...copies));
  const kept = read(card).typed;
  for (const label in typed) delete kept[label];
  write(card, { typed: kept });
}
