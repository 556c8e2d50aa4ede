// The build gives Ink this module in place of yoga-layout, whose own entry point has a top-level await.
import { loadYoga } from "yoga-layout/load";

const yoga: object = {};

export default yoga;

export async function startYoga(): Promise<void> {
  Object.assign(yoga, await loadYoga());
}
