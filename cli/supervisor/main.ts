import { log } from "../../proto/rpc/log.ts";
import { messageOf, required } from "../../proto/sys/errors.ts";
import { statePath } from "../../proto/sys/paths.ts";
import { lock } from "../../proto/sys/sqlite.ts";
import { closeInherited } from "./descriptors.ts";
import { NO_SQLITE } from "./protocol.ts";
import { Supervisor } from "./supervisor.ts";

/** Long enough for one that is stopping to be gone. */
const LOCK_WAIT_MS = 200;
const IDLE_MS = 600_000;

const home: string = required(process.env.QI_HOME, "QI_HOME");
closeInherited();
try {
  lock(":memory:", 0)?.();
} catch (error) {
  log("error", messageOf(error));
  process.exit(NO_SQLITE);
}
// Of several started at once, all but one end here.
if (lock(statePath(home, "supervisor.lock"), LOCK_WAIT_MS)) {
  const supervisor = new Supervisor(home, Number(process.env.QI_IDLE_MS) || IDLE_MS);
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void supervisor.stop());
}
