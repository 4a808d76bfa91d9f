// Live updates and keys. Nothing here moves, removes or redraws a card: newcomers go last, and a card that was
// decided keeps its size and whatever was typed in it.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;
const home = one("[data-home]")?.dataset.home;
const title = document.title;

function toast(words) {
  Object.assign(one(".toast"), { textContent: words, hidden: !words });
}

const fields = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const clock = new Intl.DateTimeFormat(undefined, fields);

function showTimes() {
  for (const time of all("time")) time.textContent = clock.format(new Date(time.dateTime));
  for (const left of all("[data-left]")) {
    left.dataset.until ??= Date.now() + 1000 * left.dataset.left;
    const seconds = Math.max(0, (left.dataset.until - Date.now()) / 1000);
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
    left.textContent = Math.floor(seconds / size) + unit;
  }
}

function close(card) {
  if (one(".buttons", card).contains(document.activeElement)) card.focus({ preventScroll: true });
  one(".decide", card).classList.add("closed");
  for (const button of all("button", card)) button.disabled = true;
}

function apply(parts) {
  for (const part of all(":scope > [data-slot]", parts)) {
    for (const old of all(`[data-slot="${part.dataset.slot}"]`)) {
      const card = old.closest(".card");
      if (card && card.dataset.duty !== part.dataset.duty) close(card);
      const wouldPushRows = old.matches("details[open] > .timeline");
      if (!wouldPushRows && !old.isEqualNode(part)) old.replaceWith(part.cloneNode(true));
    }
  }
  one(".cards")?.append(...all(":scope > .card", parts));
  const waiting = one('[data-slot="count-0"]').textContent;
  document.title = waiting ? `(${waiting}) ${title}` : title;
  showTimes();
}

async function ask() {
  const watched = all("[data-id]").filter((item) => !one("[data-final]", item)).slice(-200);
  const query = new URLSearchParams({ watched: watched.map((item) => item.dataset.id) });
  const cards = one(".cards");
  if (cards) {
    query.set("queue", cards.dataset.queue);
    query.set("after", one('[data-slot="rest"]').dataset.after);
    query.set("space", Math.max(0, cards.dataset.space - all(".decide:not(.closed)").length));
  }
  try {
    const response = await fetch(`${home}live?${query}`);
    const parts = parse(await response.text());
    if (!response.ok) return toast(one(".notice", parts)?.textContent ?? "The server does not answer.");
    apply(parts);
    toast(await historyIsBehind() ? "There is new activity. Show it" : "");
  } catch {
    toast("The server does not answer. Still trying.");
  }
}

// History is newest first, so it is redrawn only while nobody can be reaching for a row.
let head = 0;
let lastTouch = -Infinity;
async function historyIsBehind() {
  const shown = one(".history[data-head]");
  if (!shown || head <= Number(shown.dataset.head)) return false;
  const justTouched = () => performance.now() - lastTouch < 3000;
  const inUse = () => scrollY > 0 || justTouched() || shown.matches(":hover, :focus-within") || one("[open]", shown);
  const fresh = inUse() ? null : one(".history", parse(await (await fetch(location.href)).text()));
  if (!fresh || inUse()) return true;
  shown.replaceWith(fresh);
  showTimes();
  return false;
}

// One question at a time, or two answers would bring the same newcomers.
let asking = Promise.resolve();
let isQueued = false;
function refresh() {
  if (isQueued) return;
  isQueued = true;
  asking = asking.then(() => {
    isQueued = false;
    return ask();
  });
}

// A browser gives a host six connections, so a tab that is out of sight gives its stream up.
let stream;
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`${home}events`);
  stream.onerror = refresh;
  stream.onmessage = (event) => {
    head = Number(event.data);
    refresh();
  };
}

async function send(form, button) {
  const card = form.closest(".card");
  const body = new URLSearchParams(new FormData(form, button));
  let notice;
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.action, { method: "POST", body });
    notice = one(".notice", parse(await response.text()));
    if (response.ok) {
      one(".status", card).textContent = notice.matches(".done") ? notice.textContent : "Approved.";
      close(card);
    }
  } catch {}
  form.ariaBusy = "false";
  const unanswered = "No answer came, so this may not have counted. Trying again is safe.";
  notice ??= parse(`<p class="notice problem" role="alert">${unanswered}`).firstChild;
  one(".notice", card)?.remove();
  one(".decide", card).append(notice);
  refresh();
}

// No key decides by itself: `a` goes to the button, and Enter presses it.
function onKey(event) {
  const card = document.activeElement.closest(".card");
  if (event.key === "Escape") return card?.focus({ preventScroll: true });
  if (event.key === "Enter" && event.repeat && event.target.matches("button")) return event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea")) return;
  if (event.key === "j" || event.key === "k") {
    const cards = all(".card").filter((other) => other === card || !one(".closed", other));
    const next = card ? cards[cards.indexOf(card) + (event.key === "j" ? 1 : -1)] : cards[0];
    next?.focus({ preventScroll: true });
    return next?.scrollIntoView();
  }
  const control = card && all("[data-key]", card).find((control) => control.dataset.key === event.key);
  if (!control || one(".closed", card)) return;
  event.preventDefault();
  event.key === "e" ? control.click() : control.focus();
}

// Storage belongs to one port, unlike a cookie, so it can lead from the bare address to this login's pages.
function findHome() {
  const known = localStorage.getItem("home");
  if (!one("[data-closed]") || !known) return;
  if (location.pathname === "/") location.replace(known);
  else if (location.pathname.startsWith(known)) localStorage.removeItem("home");
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "get") return;
  if (form.ariaBusy === "true") return event.preventDefault();
  if (!form.closest(".card")) return void (form.ariaBusy = "true");
  event.preventDefault();
  send(form, event.submitter);
});

if (home) {
  addEventListener("keydown", onKey);
  addEventListener("pointerdown", () => (lastTouch = performance.now()));
  addEventListener("pagehide", () => stream?.close());
  document.addEventListener("visibilitychange", listen);
  setInterval(() => (document.hidden ? refresh() : stream?.readyState === EventSource.CLOSED && listen()), 20000);
  setInterval(showTimes, 5000);
  one(".keys")?.removeAttribute("hidden");
  showTimes();
  listen();
  localStorage.setItem("home", home);
} else {
  findHome();
}
