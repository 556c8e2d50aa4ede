import { KernelDefinition } from "../proto/gen/qi/v1/kernel.ts";
import { serve } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { kernelService } from "./service.ts";

const home: string = required(process.env.QI_HOME, "QI_HOME");
void serve(home, "kernel", KernelDefinition, () => kernelService(home));
