// What an approver has typed in a card outlives a reload, a redrawn form and the way to the editor and back. It is
// kept for the tab, until it has been sent.

import { all, make, one } from "./dom.js";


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

// Puts it back in the card's fields, and shows what has no field there any more.
export function restore(card) {
  const { typed, isSent } = read(card);
  const isWaiting = one("[value=approve], [value=reject], .allow", card);
  one(".unsent", card)?.remove();
  if (isSent && !isWaiting && one(".answer[data-mine]", card)) return forget(card);
  for (const field of all("textarea[name]", card)) {
    const value = typed[field.ariaLabel]?.value;
    if (value !== undefined && field.value !== value) field.value = value;
    delete typed[field.ariaLabel];
  }
  const left = Object.entries(typed);
  if (!isWaiting && left.length) {
    const copies = left.map(([label, { name, value }]) => {
      const copy = make("textarea", { name, value, ariaLabel: label, rows: value.split("\n").length });
      return make("label", {}, label.replace(" (optional)", ""), copy);
    });
    card.append(make("section", { className: "unsent" }, make("h3", {}, "What you typed was not sent"), ...copies));
  } else if (left.some(([, { name }]) => name !== "note")) {
    const words = "You began an edit, which is not part of this. Approve sends the original; Edit goes on with yours.";
    one(".buttons", card).before(make("p", { className: "unsent" }, words));
  }
}

// Whoever was typing in `field` goes on typing in the one that took its place, and not into the keys.
export function moveFocus(field, card) {
  const next = all("textarea", card).find((next) => field.ariaLabel && next.ariaLabel === field.ariaLabel);
  (next ?? card).focus({ preventScroll: true });
  next?.setSelectionRange(field.selectionStart, field.selectionEnd);
}
