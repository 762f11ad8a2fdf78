// What the server says of its model and policies. A restart may change that while the page is open.
import { call } from "./api.js";
import { reporting } from "./dom.js";

const PAUSE_BETWEEN_LOOKS = 4000;

// The reply of /v1/model under a policy, with that `policy`. It is null for the default, and for one that has gone.
export async function describeModel(policy, options) {
  const underDefault = await call("v1/model", options);
  if (!underDefault.policies.includes(policy)) return { ...underDefault, policy: null };
  const underPolicy = await call(`v1/model?${new URLSearchParams({ policy })}`, options);
  return { ...underPolicy, policy };
}

// Fills a list with the server's policies. It is hidden where there is only one.
export function offerPolicies(select, names, chosen) {
  const shown = [...select.options].slice(1).map((option) => option.value);
  if (JSON.stringify(shown) !== JSON.stringify(names)) {
    select.replaceChildren(new Option("The default", ""), ...names.map((name) => new Option(name, name)));
  }
  if (select.value !== (chosen ?? "")) select.value = chosen ?? "";
  select.parentElement.hidden = !names.length;
}

// Runs `look` now, and again every few seconds while the page is in view.
export async function keepLooking(look) {
  await reporting(look)();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_BETWEEN_LOOKS));
    if (!document.hidden) await reporting(look)();
  }
}
