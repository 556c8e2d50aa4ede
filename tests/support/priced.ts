import type { Home } from "./home.ts";
import type { Turn } from "./model.ts";
import { scripted } from "./qi.ts";

export const KEY = "sk-priced-0123456789abcdef";

/** Makes a scripted model the home's own, with a key. Each of its replies costs one dollar. */
export async function startPricedModel(home: Home, turns: Turn[], more = "") {
  const model = await scripted(turns);
  home.variables.PRICED_KEY = KEY;
  home.configure(`provider = "p"
model = "m"
${more}
[providers.p]
base_url = "${model.url}"
api_key_env = "PRICED_KEY"
price = { input = 0, output = 100000 }
`);
  return model;
}
