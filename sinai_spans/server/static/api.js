// Calls to the server. A key is kept in memory alone.
let key = "";

export function useKey(value) {
  key = value.trim();
}

export async function call(path, body, signal) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const sent = body && { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  for (let attempt = 1; ; attempt++) {
    const reply = await fetch(path, { headers, signal, ...sent }).catch((error) => {
      throw signal?.aborted ? error : new Error("The server cannot be reached.");
    });
    if (reply.ok) return reply.json();
    if (reply.status === 429 && attempt < 30) {
      await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(reply.headers.get("Retry-After")) || 1)));
      continue;
    }
    const problem = await reply.json().catch(() => null);
    throw Object.assign(new Error(problem?.error?.message ?? `The server answered ${reply.status}.`), { status: reply.status });
  }
}
