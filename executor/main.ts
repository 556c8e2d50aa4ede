import { ExecutorDefinition } from "../proto/gen/qi/v1/executor.ts";
import { required } from "../proto/runtime/errors.ts";
import { serve } from "../proto/runtime/serve.ts";
import { executorService } from "./service.ts";

const home: string = required(process.env.QI_HOME, "QI_HOME");
void serve(home, "executor", ExecutorDefinition, () => executorService(home));
