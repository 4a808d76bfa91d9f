// A form with a passkey's field is held back until the browser has made or used the key, and is then sent as any other.

import { all, one, problem, tell } from "./dom.js";

const fromHex = (hex) => Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16));
const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (it) => it.charCodeAt(0));
const encode = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const listed = (ids = []) => ids.map((id) => ({ type: "public-key", id: decode(id) }));

async function create({ challenge, algorithms, keys, create: { id, name } }) {
  const { id: key, response } = await navigator.credentials.create({
    publicKey: {
      challenge: fromHex(challenge),
      rp: { name: "approval" },
      user: { id: fromHex(id), name, displayName: name },
      pubKeyCredParams: algorithms.map((alg) => ({ type: "public-key", alg })),
      excludeCredentials: listed(keys),
      authenticatorSelection: { residentKey: "required", userVerification: "required" },
    },
  });
  return {
    id: key,
    public_key: encode(response.getPublicKey()),
    algorithm: response.getPublicKeyAlgorithm(),
    client_data: encode(response.clientDataJSON),
    authenticator_data: encode(response.getAuthenticatorData()),
  };
}

async function sign({ challenge, nonce, keys }) {
  const { id, response } = await navigator.credentials.get({
    publicKey: { challenge: fromHex(challenge), allowCredentials: listed(keys), userVerification: "required" },
  });
  return {
    id,
    nonce,
    client_data: encode(response.clientDataJSON),
    authenticator_data: encode(response.authenticatorData),
    signature: encode(response.signature),
  };
}

function explain(error) {
  if (/^[\d.]+$|^\[/.test(location.hostname)) return "A passkey needs the inbox's name and not its number. On this machine that is localhost.";
  if (!window.PublicKeyCredential) return "This browser offers no passkeys here. They need HTTPS, or localhost.";
  if (error.name === "InvalidStateError") return "This device has your passkey already. Open the link on another one.";
  if (error.name === "NotAllowedError") return "No passkey was used, so nothing was changed.";
  return `The passkey did not work, so nothing was changed: ${error.message}`;
}

function complain(form, words) {
  const card = form.closest(".card");
  if (card) return tell(card, problem(words));
  one(".passing")?.remove();
  form.after(problem(words));
}

// Somebody else's vote redraws the form meanwhile. The signature still holds, since it is for the same request.
const current = (form) =>
  form.isConnected ? form : all("form").find((it) => it.action === form.action && it.request?.value === form.request.value);

let isAsking = false;
async function ask(form, options) {
  const card = form.closest(".card");
  isAsking = true;
  try {
    if (options.fetch) options = await (await fetch(options.fetch)).json();
    const credential = JSON.stringify(await (options.create ? create(options) : sign(options)));
    const now = current(form);
    if (!now?.credential) return tell(card, problem("This request changed while you were signing, so nothing was sent."));
    if (now.card) now.card.value = location.pathname.match(/\/action\/(\d+)/)?.[1] ?? "";
    now.credential.value = credential;
    now.requestSubmit(one("[value=approve]", now));
    now.credential.value = "";
  } catch (error) {
    complain(current(form) ?? card, explain(error));
  } finally {
    isAsking = false;
  }
}

function onSubmit(event) {
  const { target: form, submitter } = event;
  const field = one("[data-passkey]", form);
  if (!field || field.value || form.ariaBusy === "true" || (submitter?.value && submitter.value !== "approve")) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (!isAsking) ask(form, JSON.parse(field.dataset.passkey));
}

addEventListener("submit", onSubmit, { capture: true });
