import { required } from "../../proto/runtime/errors.ts";
import { statePath } from "../../proto/runtime/paths.ts";
import { lock } from "../../proto/runtime/sqlite.ts";
import { closeInherited } from "./descriptors.ts";
import { Supervisor } from "./supervisor.ts";

/** Long enough for one that is stopping to be gone. */
const LOCK_WAIT_MS = 200;
const IDLE_MS = 600_000;

const home: string = required(process.env.QI_HOME, "QI_HOME");
closeInherited();
// Of several started at once, all but one end here.
if (lock(statePath(home, "supervisor.lock"), LOCK_WAIT_MS)) {
  const supervisor = new Supervisor(home, Number(process.env.QI_IDLE_MS) || IDLE_MS);
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void supervisor.stop());
}
