import { ModelGatewayDefinition } from "../proto/gen/qi/v1/gateway.ts";
import { required } from "../proto/runtime/errors.ts";
import { serve } from "../proto/runtime/serve.ts";
import { gatewayService } from "./service.ts";

await serve(required(process.env.QI_HOME, "QI_HOME"), "model-gateway", ModelGatewayDefinition, gatewayService);
