export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

// Buttons that `change` moves take no click for a moment: it was meant for whatever was there before.
export function steadily(change) {
  const top = (row) => row.getBoundingClientRect().top;
  const before = all(".buttons").map((row) => [row, top(row)]);
  change();
  for (const [row, was] of before) {
    if (Math.abs(top(row) - was) < 4) continue;
    row.animate({ visibility: ["visible", "visible"] }, { duration: 700, pseudoElement: "::after" });
  }
}

// A notice about a field stands beside it, and any other at the end of the card.
export function tell(card, notice) {
  steadily(() => {
    // A token is shown only once, so it stays.
    for (const old of all(".notice:not(:has(.token))", card)) old.remove();
    for (const field of all("[aria-invalid]", card)) field.ariaInvalid = null;
    if (!notice) return;
    const field = all("textarea", card).find((field) => field.name === notice.dataset.for);
    if (!field) return card.append(notice);
    field.after(notice);
    field.ariaInvalid = "true";
    field.focus();
  });
}

export const problem = (words) => make("p", { className: "notice problem passing", role: "alert" }, words);
