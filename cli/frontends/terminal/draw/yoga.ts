// Yoga is the flexbox engine that Ink uses. The build substitutes this module for Ink's yoga-layout import, whose entry
// point has a top-level await. The export stays empty until `startYoga` is called.
import { loadYoga } from "yoga-layout/load";

const yoga: object = {};

export default yoga;

export async function startYoga(): Promise<void> {
  Object.assign(yoga, await loadYoga());
}
