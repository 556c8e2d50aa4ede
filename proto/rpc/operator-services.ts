// What every service offers to operators and their tools: a status, and gRPC's standard health and reflection.
import { once } from "node:events";
import { type Server, ServerError, type ServiceDefinition, Status } from "nice-grpc";
import { type HealthCheckResponse, HealthDefinition } from "../gen/grpc/health/v1/health.ts";
import { OperatorDefinition, type ServiceStatus } from "../gen/qi/v1/operator.ts";
import { BUILD } from "../sys/build.ts";

/** A health check with an empty name asks about the whole server. */
const WHOLE_SERVER = "";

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

  // nice-grpc's health library would load a second copy of the protobuf runtime into every service.
  const isServed = (service: string): boolean => service === WHOLE_SERVER || services.includes(service);
  server.add(HealthDefinition, {
    async check({ service }): Promise<HealthCheckResponse> {
      if (!isServed(service)) throw new ServerError(Status.NOT_FOUND, "No such service here.");
      return { status: "SERVING" };
    },
    async *watch({ service }, { signal }): AsyncGenerator<HealthCheckResponse> {
      yield { status: isServed(service) ? "SERVING" : "SERVICE_UNKNOWN" };
      if (!signal.aborted) await once(signal, "abort");
    },
  });

  server.add(RAW_REFLECTION_DEFINITION, {
    async *serverReflectionInfo(requests, context): AsyncGenerator<Uint8Array> {
      const { answerReflection } = await import("./reflection.ts");
      yield* answerReflection(requests, context, services);
    },
  });
}
