import { ExecutorDefinition } from "../proto/gen/qi/v1/executor.ts";
import { serve } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { executorService } from "./service.ts";

const home: string = required(process.env.QI_HOME, "QI_HOME");
void serve(home, "executor", ExecutorDefinition, () => executorService(home));
