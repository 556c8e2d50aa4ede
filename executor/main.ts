import { ExecutorDefinition } from "../proto/gen/qi/v1/executor.ts";
import { serve } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { executorService } from "./service.ts";

// An ordinary exit stops the worker threads first. koffi, the library for calling C, aborts the process, with a core
// dump that would hold secrets, if the write barrier's listener is woken just then.
process.on("disconnect", () => {
  process.emit("exit", 0);
  process.kill(process.pid, "SIGKILL");
});

const home: string = required(process.env.QI_HOME, "QI_HOME");
void serve(home, "executor", ExecutorDefinition, () => executorService(home));
