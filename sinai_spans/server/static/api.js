// Calls to the server. A call waits while the server is away, busy or silent, and while it lacks the key.
import { byId } from "./dom.js";
import { changeSettings, settings } from "./settings.js";

const AWAY = "The server cannot be reached.";
const PASSING_FAULTS = { 429: "The server is busy.", 502: AWAY, 503: AWAY, 504: AWAY };
const LONGEST_PAUSE = 3000;
const SLOW = 5000; // milliseconds without an answer, after which the page says so
// How long a call is given before it is sent again. That doubles each time, so a slow answer does arrive in the end.
const PATIENCE = 15_000;
const PATIENCE_WITH_FILE = 120_000;
let keyEntered = null;

function askForKey() {
  byId("key-note").textContent = settings.key ? "That key is wrong. Try another." : "This server needs its API key.";
  byId("key").ariaInvalid = String(Boolean(settings.key));
  byId("key-form").hidden = false;
  keyEntered ??= new Promise((resolve) => {
    byId("key-form").onsubmit = (event) => {
      event.preventDefault();
      changeSettings({ key: byId("key").value.trim() });
      byId("key-form").hidden = true;
      keyEntered = null;
      resolve();
    };
  });
  return keyEntered;
}

// A header holds bytes, so the key is spelt as its UTF-8.
const authorization = (key) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;

// The reply with its whole body, or null if the connection failed or `signal` stopped it.
async function send(path, body, signal, key) {
  const headers = key ? { Authorization: authorization(key) } : {};
  const sent = body && { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  try {
    const reply = await fetch(path, { headers, signal, ...sent });
    return { status: reply.status, headers: reply.headers, content: await reply.arrayBuffer() };
  } catch {
    return null;
  }
}

const parsed = (reply) => JSON.parse(new TextDecoder().decode(reply.content));

function refusal(reply) {
  try {
    return new Error(parsed(reply).error.message);
  } catch {
    return new Error(`The server answered with status ${reply.status}.`);
  }
}

// As `send`, but it gives up after `patience` milliseconds.
async function sendInTime(path, { body, signal, onWait }, key, patience) {
  const deadline = AbortSignal.timeout(patience);
  const complaint = setTimeout(() => onWait?.("The server is slow to answer. Still trying."), SLOW);
  const reply = await send(path, body, AbortSignal.any(signal ? [signal, deadline] : [deadline]), key);
  clearTimeout(complaint);
  signal?.throwIfAborted();
  return { reply, isLate: !reply && deadline.aborted };
}

// The options are the `body` to post, a `signal` that stops the call, and `onWait`, which is told why it has to wait.
export async function request(path, options = {}) {
  const { body, onWait } = options;
  let patience = body instanceof Blob ? PATIENCE_WITH_FILE : PATIENCE;
  for (let pause = 250; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    const { key } = settings;
    const { reply, isLate } = await sendInTime(path, options, key, patience);
    if (reply?.status === 200) return reply;
    if (isLate) patience *= 2;
    else if (reply?.status === 401) {
      onWait?.("The server needs its API key.");
      if (key === settings.key) await askForKey();
    } else if (!reply || reply.status in PASSING_FAULTS) {
      onWait?.(`${reply ? PASSING_FAULTS[reply.status] : AWAY} Trying again.`);
      await new Promise((resolve) => setTimeout(resolve, pause));
    } else throw refusal(reply);
  }
}

export const call = async (path, options) => parsed(await request(path, options));
