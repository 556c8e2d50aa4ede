import { BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import { serve } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { brokerService } from "./service.ts";

void serve(required(process.env.QI_HOME, "QI_HOME"), "broker", BrokerDefinition, brokerService);
