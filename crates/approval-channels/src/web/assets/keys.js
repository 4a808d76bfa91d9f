// Keys. A sentence is made of letters, spaces and Enter, so none of those presses a button, wherever the focus is.
// Ctrl+Enter does, and so does Enter straight after Tab. Keys act only on what is in view.

import { all, one, problem, tell } from "./dom.js";

const MODIFIERS = ["Shift", "Control", "Meta"];
let lastKey;

function isInView(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return bottom > 48 && top < innerHeight - 48;
}

// As for the mouse: on the screen, and not still covered for having just appeared or moved.
function canBeClicked(button) {
  const { x, y, width, height } = button.getBoundingClientRect();
  return button.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

function press(button, event, wasTabbedTo) {
  event.preventDefault();
  const isMeant = event.key === "Enter" && !event.repeat && (event.ctrlKey || event.metaKey || wasTabbedTo);
  if (isMeant && canBeClicked(button)) return button.click();
  const card = button.closest(".card");
  const why = isMeant ? "that button was out of view, or had only just appeared" : "Ctrl+Enter presses the button";
  if (card) tell(card, problem(`Nothing was decided: ${why}.`));
}

function move(card, step) {
  const cards = all(".card").filter((other) => other === card || !one(".closed", other));
  const next = card ? cards[cards.indexOf(card) + step] : (cards.find(isInView) ?? cards[0]);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView();
}

function onKey(event) {
  const { key, target } = event;
  const wasTabbedTo = lastKey === "Tab";
  if (!MODIFIERS.includes(key)) lastKey = key;
  if (key === "Escape") return target.closest(".card")?.focus({ preventScroll: true });
  const isOnButton = target.matches("form[method=post] button");
  if (isOnButton && (key === "Enter" || key === " ")) return press(target, event, wasTabbedTo);
  const isLetter = [...key].length === 1 && key !== " " && !event.ctrlKey && !event.metaKey && !event.altKey;
  if (!isLetter || target.matches("textarea, input, select")) return;

  const card = [target.closest(".card")].find((card) => card && isInView(card));
  if (key === "j" || key === "k") return move(card, key === "j" ? 1 : -1);
  const control = card && all("[data-key]", card).find((control) => control.dataset.key === key);
  if (control) {
    event.preventDefault();
    return key === "e" ? control.click() : control.focus();
  }
  // Any other letter begins a sentence, and its place is the note. No focus is left on a button.
  const note = card && one(".note", card);
  if (note) note.focus();
  else if (isOnButton) target.blur();
}

export function listenForKeys() {
  addEventListener("keydown", onKey);
  addEventListener("pointerdown", () => (lastKey = null));
  one(".keys").hidden = false;
}
