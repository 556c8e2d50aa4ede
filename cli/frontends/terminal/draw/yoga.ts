// What the build gives Ink in place of yoga-layout, whose own entry awaits at its top.
import { loadYoga } from "yoga-layout/load";

const yoga: object = {};

export default yoga;

export async function startYoga(): Promise<void> {
  Object.assign(yoga, await loadYoga());
}
