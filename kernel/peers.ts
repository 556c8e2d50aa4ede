import { type BrokerClient, BrokerDefinition, type DecideRequest } from "../proto/gen/qi/v1/broker.ts";
import {
  type ExecuteRequest,
  type ExecutorClient,
  ExecutorDefinition,
  type Preparation,
  type PrepareRequest,
  type Progress,
} from "../proto/gen/qi/v1/executor.ts";
import { type ModelGatewayClient, ModelGatewayDefinition } from "../proto/gen/qi/v1/gateway.ts";
import { type JournalClient, JournalDefinition } from "../proto/gen/qi/v1/journal.ts";
import type { Decision } from "../proto/gen/qi/v1/types.ts";
import { connect } from "../proto/rpc/connect.ts";
import { type Exchange, poolStreams, withWholeMessages } from "../proto/rpc/streams.ts";

/** The kernel's connections to the other four services. */
export interface Peers {
  broker: BrokerClient;
  executor: ExecutorClient;
  journal: JournalClient;
  gateway: ModelGatewayClient;
  /** Every Action makes these three calls, so they go over streams that stay open. */
  prepare: Exchange<PrepareRequest, Preparation>;
  decide: Exchange<DecideRequest, Decision>;
  execute: Exchange<ExecuteRequest, Progress>;
}

export function connectPeers(home: string): Peers {
  const broker = connect(home, "broker", withWholeMessages(BrokerDefinition));
  const executor = connect(home, "executor", withWholeMessages(ExecutorDefinition));
  return {
    broker,
    executor,
    journal: connect(home, "journal", JournalDefinition),
    gateway: connect(home, "model-gateway", withWholeMessages(ModelGatewayDefinition)),
    prepare: poolStreams(executor.prepare),
    decide: poolStreams(broker.decide),
    execute: poolStreams(executor.execute),
  };
}
