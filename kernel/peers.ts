import { type BrokerClient, BrokerDefinition } from "../proto/gen/qi/v1/broker.ts";
import { type ExecutorClient, ExecutorDefinition } from "../proto/gen/qi/v1/executor.ts";
import { type ModelGatewayClient, ModelGatewayDefinition } from "../proto/gen/qi/v1/gateway.ts";
import { type JournalClient, JournalDefinition } from "../proto/gen/qi/v1/journal.ts";
import { connect } from "../proto/runtime/connect.ts";

export interface Peers {
  broker: BrokerClient;
  executor: ExecutorClient;
  journal: JournalClient;
  gateway: ModelGatewayClient;
}

export function connectPeers(home: string): Peers {
  return {
    broker: connect(home, "broker", BrokerDefinition),
    executor: connect(home, "executor", ExecutorDefinition),
    journal: connect(home, "journal", JournalDefinition),
    gateway: connect(home, "model-gateway", ModelGatewayDefinition),
  };
}
