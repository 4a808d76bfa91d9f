// Live updates and forms. A card keeps its place in a list: newcomers go last, and what goes out of date is swapped
// where it stands.

import { all, one, problem, steadily, tell } from "./dom.js";
import * as drafts from "./drafts.js";
import { listenForKeys } from "./keys.js";
import { notifyOf, offerNotifications } from "./notify.js";

const SLOW = 4000;
const GIVE_UP = 120000;
const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;
const home = one("[data-home]")?.dataset.home;
let title = document.title;

// Only one that offers a reload takes a tap.
function toast(words, isLink) {
  const shown = Object.assign(one(".toast"), { textContent: words, hidden: !words });
  isLink ? (shown.href = location.href.split("#")[0]) : shown.removeAttribute("href");
}

const fields = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const [clock, clockWithYear] = [fields, { ...fields, year: "numeric" }].map((it) => new Intl.DateTimeFormat(undefined, it));

function showTimes() {
  // History stays in UTC, like the days that it is searched by.
  for (const time of all("time:not(.history time)")) {
    const date = new Date(time.dateTime);
    time.textContent = (date.getFullYear() === new Date().getFullYear() ? clock : clockWithYear).format(date);
  }
  for (const left of all("[data-left]")) {
    left.dataset.until ??= Date.now() + 1000 * left.dataset.left;
    const seconds = Math.max(0, (left.dataset.until - Date.now()) / 1000);
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
    left.textContent = Math.floor(seconds / size) + unit;
  }
}

// Each slot as the server drew it, since the page itself rewrites times and fields.
const drawn = new WeakMap();

function adopt(part) {
  for (const slot of [part, ...all("[data-slot]", part)]) drawn.set(slot, slot.outerHTML);
  return part;
}

function swap(old, part) {
  const wouldPushRows = old.matches("details[open] > .timeline");
  if (wouldPushRows || drawn.get(old) === part.outerHTML) return;
  const card = old.closest(".card");
  const focused = card?.contains(document.activeElement) && document.activeElement;
  // A card that shrank would pull the next one's buttons under the pointer.
  if (card?.nextElementSibling?.matches(".card")) card.style.minHeight = `${card.getBoundingClientRect().height}px`;
  old.replaceWith(adopt(part.cloneNode(true)));
  if (!card || !old.matches(".decide")) return;
  for (const notice of all(".passing", card)) notice.remove();
  drafts.restore(card);
  if (focused && !focused.isConnected) drafts.moveFocus(focused, card);
}

function apply(parts) {
  const slots = all(":scope > [data-slot]", parts);
  for (const card of all(":scope > .card", parts)) {
    // A request that had ended and is made again comes back to its old card.
    if (one(`.card[data-id="${card.dataset.id}"]`)) slots.push(...all(":scope > [data-slot]", card));
    else drafts.restore(one(".cards").appendChild(adopt(card)));
  }
  for (const part of slots) for (const old of all(`[data-slot="${part.dataset.slot}"]`)) swap(old, part);
  const waiting = one('[data-slot="count-0"]').textContent;
  document.title = waiting ? `(${waiting}) ${title}` : title;
  showTimes();
}

// An editor, or another step on a page of its own, belongs to one request. Once that is over or has been made again,
// the server says which page is right.
async function leaveStaleStep() {
  const card = one(".editor, .allow")?.closest(".card");
  if (!card || card.dataset.duty === one(".status", card).dataset.duty) return;
  const response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP) });
  const page = parse(await response.text());
  if (!response.ok) return tell(card, one(".notice", page));
  const fresh = one(".card", page);
  history.replaceState(history.state, "", response.url);
  title = page.ownerDocument.title;
  const focused = document.activeElement;
  one("main").replaceWith(adopt(one("main", page)));
  drafts.restore(fresh);
  drafts.moveFocus(focused, fresh);
  const notice = one(":scope > .notice:not(.passing)", card);
  if (notice) tell(fresh, notice);
  else if (!one(".answer[data-mine]", fresh)) tell(fresh, problem("This request changed while you had it open."));
  (one(".unsent, .editor", fresh) ?? fresh).scrollIntoView({ block: "nearest" });
  showTimes();
}

async function ask() {
  // What has ended can be asked for again, and only a list would be told of that as a newcomer.
  const items = all("[data-id]");
  const watched = items.filter((item) => items.length === 1 || !one("[data-final]", item)).slice(-200);
  const stamped = (item) => [item.dataset.id, one("[data-stamp]", item)?.dataset.stamp].filter(Boolean).join(".");
  const query = new URLSearchParams({ watched: watched.map(stamped) });
  const cards = one(".cards");
  if (cards) {
    query.set("queue", cards.dataset.queue);
    query.set("after", cards.dataset.after);
    query.set("space", Math.max(0, cards.dataset.space - all(".decide:not(.closed)").length));
  }
  const waiting = setTimeout(toast, SLOW, "The server is slow to answer, so this page may be out of date.");
  try {
    const response = await fetch(`${home}live?${query}`, { signal: AbortSignal.timeout(GIVE_UP) });
    const parts = parse(await response.text());
    if (!response.ok) return toast(one(".notice", parts)?.textContent ?? "The server does not answer.");
    steadily(() => apply(parts));
    notifyOf(parts);
    await leaveStaleStep();
    toast(await historyIsBehind() ? "There is new activity. Show it" : "", true);
  } catch {
    toast("The server does not answer, so this page may be out of date. Still trying.");
  } finally {
    clearTimeout(waiting);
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

// A slow answer is still waited for, since it may hold a token that is shown only once.
async function send(form, button) {
  const { id } = form.closest(".card").dataset;
  const card = () => one(`.card[data-id="${id}"]`);
  const body = new URLSearchParams(new FormData(form, button));
  const unanswered = () => {
    form.ariaBusy = "false";
    if (!form.isConnected) return;
    tell(card(), problem("No answer has come, so this may or may not have counted. Trying again is safe."));
  };
  form.ariaBusy = "true";
  tell(card(), null);
  drafts.markSent(card(), true);
  const waiting = setTimeout(unanswered, SLOW);
  try {
    const response = await fetch(form.action, { method: "POST", body });
    const notice = one(".notice", parse(await response.text()));
    if (!notice) throw new Error("the answer is not the inbox's");
    response.ok ? drafts.forget(card()) : drafts.markSent(card(), false);
    // After a success the buttons stay busy until the card is redrawn.
    form.ariaBusy = String(response.ok);
    tell(card(), notice);
  } catch {
    unanswered();
  }
  clearTimeout(waiting);
  refresh();
}

// Storage belongs to one port, unlike a cookie, so it can lead from a bare address, or from the page of an earlier
// login, to this login's pages.
function findHome() {
  const known = localStorage.getItem("home");
  if (!one("[data-closed]:not(.problem)") || !known || location.pathname.startsWith(known)) return;
  location.replace(known + location.pathname.replace(/^\/(s\/[^/]*\/)?/, ""));
}

// Cancel leads back to where the card was: its own page, or its place in a list.
function onClick({ target }) {
  const card = target.closest(".card");
  if (target.closest("[data-cancel]")) drafts.dropEdit(card);
  else if (card && target.closest("a")) {
    const place = one(".cards") ? `${location.href.split("#")[0]}#card-${card.dataset.id}` : "";
    if (!one(".editor, .allow")) sessionStorage.setItem(`from-${card.dataset.id}`, place);
  }
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "get") return;
  if (form.ariaBusy === "true") return event.preventDefault();
  if (form.closest(".top")) {
    localStorage.removeItem("home");
    sessionStorage.clear();
  }
  if (!form.closest(".card")) return void (form.ariaBusy = "true");
  event.preventDefault();
  send(form, event.submitter);
});

if (home) {
  adopt(document.body);
  all(".card").forEach(drafts.restore);
  for (const link of all("[data-cancel]")) link.href = sessionStorage.getItem(`from-${link.dataset.cancel}`) || link.href;
  listenForKeys();
  offerNotifications();
  addEventListener("click", onClick);
  addEventListener("input", (event) => drafts.keep(event.target));
  addEventListener("pointerdown", () => (lastTouch = performance.now()));
  addEventListener("pagehide", () => stream?.close());
  document.addEventListener("visibilitychange", listen);
  setInterval(() => (document.hidden ? refresh() : stream?.readyState === EventSource.CLOSED && listen()), 20000);
  setInterval(showTimes, 5000);
  
  showTimes();
  listen();
  localStorage.setItem("home", home);
} else {
  findHome();
}
