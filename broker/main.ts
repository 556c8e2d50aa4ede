import { BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import { required } from "../proto/runtime/errors.ts";
import { serve } from "../proto/runtime/serve.ts";
import { brokerService } from "./service.ts";

void serve(required(process.env.QI_HOME, "QI_HOME"), "broker", BrokerDefinition, brokerService);
