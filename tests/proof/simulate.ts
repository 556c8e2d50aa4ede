// `npm run simulate -- [COUNT] [FIRST_SEED]`
import { nameCase, simulate } from "./simulator/schedule.ts";

const [count = 1_000_000, first = 1] = process.argv.slice(2).map(Number);
const tally: Record<string, number> = {};
for (let seed = first; seed < first + count; seed += 1) {
  for (const body of simulate(seed)) {
    const name = nameCase(body);
    if (name) tally[name] = (tally[name] ?? 0) + 1;
    if (count === 1) console.log(JSON.stringify(body));
  }
}
console.log(`${count} schedules from seed ${first} kept every invariant.`, tally);
