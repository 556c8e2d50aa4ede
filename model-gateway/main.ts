import { ModelGatewayDefinition } from "../proto/gen/qi/v1/gateway.ts";
import { serve } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { gatewayService } from "./service.ts";

const home: string = required(process.env.QI_HOME, "QI_HOME");
// Node loads its fetch classes on first use. They are used now, because V8 rejects their code cache once
// cli/supervisor/heap.ts has changed its flags, soon after the start.
void Headers;
void serve(home, "model-gateway", ModelGatewayDefinition, () => gatewayService(home));
