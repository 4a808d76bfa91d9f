// A browser notification for whoever has asked for one and is looking elsewhere. It holds counts, and no content.

import { make, one } from "./dom.js";

const isOn = () => window.Notification?.permission === "granted" && localStorage.getItem("notify") === "on";

// Tabs share a tag, so each replaces the others' notification.
function raise(title, page) {
  const shown = new Notification(title, { tag: `approval-${page}`, renotify: true, icon: "/assets/icon.svg" });
  shown.onclick = () => {
    window.focus();
    shown.close();
    if (!one(".editor, .allow")) location.assign(one("[data-home]").dataset.home + page);
  };
}

export function offerNotifications() {
  if (!window.Notification || !one('.cards[data-queue="pending"]')) return;
  const button = make("button", { type: "button", className: "quiet" });
  const label = (words) => (button.textContent = words ?? (isOn() ? "Stop notifying me" : "Notify me in this browser"));
  button.onclick = async () => {
    if (isOn()) {
      localStorage.removeItem("notify");
      return label();
    }
    if ((await Notification.requestPermission()) !== "granted") return label("The browser blocks notifications here");
    try {
      raise("You will be notified while an inbox tab is open", "");
      localStorage.setItem("notify", "on");
      label();
    } catch {
      label("This browser lets no page notify you");
    }
  };
  label();
  one("main").after(make("p", { className: "rest notify" }, button));
}

// The first answer says what the page has already shown.
let known;
export function notifyOf(parts) {
  const [waiting, stuck] = [0, 1].map((tab) => Number(one(`[data-slot="count-${tab}"]`, parts).textContent));
  const newest = Math.max(known?.newest ?? 0, one("[data-newest]", parts).dataset.newest);
  if (known && isOn() && !document.hasFocus()) {
    if (newest > known.newest) raise(waiting === 1 ? "A request waits for you" : `${waiting} requests wait for you`, "");
    if (stuck > known.stuck) raise("An action did not go through", "stuck");
  }
  known = { newest, stuck };
}
