// The API's reference. Its trial requests go to the address that the page came from, with the key that was entered there.
import { settings } from "./settings.js";

const spec = await (await fetch("openapi.json")).json();
spec.servers = [{ url: new URL(".", location).href.slice(0, -1) }];
const reference = SwaggerUIBundle({
  spec,
  dom_id: "#docs",
  validatorUrl: null,
  defaultModelsExpandDepth: -1,
  onComplete: () => settings.key && reference.preauthorizeApiKey("key", settings.key),
});
