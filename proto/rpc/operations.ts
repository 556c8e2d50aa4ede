// What every service offers to operators and their tools: a status, and gRPC's standard health and reflection.
import type { Server, ServiceDefinition } from "nice-grpc";
import { HealthDefinition, HealthServiceImpl, HealthState } from "nice-grpc-server-health";
import { OperatorDefinition, type ServiceStatus } from "../gen/qi/v1/operator.ts";
import { BUILD } from "../sys/build.ts";

const keepBytes = (bytes: Uint8Array): Uint8Array => bytes;

/** The reflection library is large, so it is loaded at the first call. Until it has them, messages stay bytes. */
const RAW_REFLECTION_DEFINITION = {
  serverReflectionInfo: {
    path: "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    requestStream: true,
    responseStream: true,
    requestSerialize: keepBytes,
    requestDeserialize: keepBytes,
    responseSerialize: keepBytes,
    responseDeserialize: keepBytes,
    options: {},
  },
} as const satisfies ServiceDefinition;

/** `mainService` is the full name of the gRPC service that this process exists for. */
export function addOperatorServices(server: Server, mainService: string, listWork: () => string[]): void {
  const services = [mainService, OperatorDefinition.fullName, HealthDefinition.fullName];

  server.add(OperatorDefinition, {
    async getStatus(): Promise<ServiceStatus> {
      return { memoryBytes: process.memoryUsage.rss(), work: listWork(), build: BUILD };
    },
  });

  const health = HealthState();
  for (const service of services) health.setStatus("healthy", service);
  server.add(HealthDefinition, HealthServiceImpl(health));

  server.add(RAW_REFLECTION_DEFINITION, {
    async *serverReflectionInfo(requests, context): AsyncGenerator<Uint8Array> {
      const { answerReflection } = await import("./reflection.ts");
      yield* answerReflection(requests, context, services);
    },
  });
}
