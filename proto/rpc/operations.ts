// What every service offers operators and their tools: health, reflection and a status.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type Server, ServerError, Status } from "nice-grpc";
import { type HealthCheckResponse, HealthDefinition } from "../gen/grpc/health/v1/health.ts";
import {
  FileDescriptorResponse,
  ServerReflectionDefinition,
  type ServerReflectionRequest,
  type ServerReflectionResponse,
} from "../gen/grpc/reflection/v1/reflection.ts";
import { FileOutline, OperatorDefinition, type ServiceStatus } from "../gen/qi/v1/operator.ts";
import { BUILD } from "../sys/build.ts";
import { answerEach } from "./streams.ts";

type Answer = ServerReflectionResponse["messageResponse"];

export function addOperations(server: Server, service: string, work: () => string[]): void {
  const names = [service, ...[OperatorDefinition, HealthDefinition, ServerReflectionDefinition].map((d) => d.fullName)];
  const known = (name: string): boolean => name === "" || names.includes(name);
  server.add(OperatorDefinition, {
    getStatus: async (): Promise<ServiceStatus> => ({
      memoryBytes: process.memoryUsage.rss(),
      work: work(),
      build: BUILD,
    }),
  });
  server.add(HealthDefinition, {
    async check(request): Promise<HealthCheckResponse> {
      if (!known(request.service)) throw new ServerError(Status.NOT_FOUND, "No such service here.");
      return { status: "SERVING" };
    },
    async *watch(request, { signal }): AsyncGenerator<HealthCheckResponse> {
      yield { status: known(request.service) ? "SERVING" : "SERVICE_UNKNOWN" };
      if (!signal.aborted) await once(signal, "abort");
    },
  });
  server.add(ServerReflectionDefinition, {
    serverReflectionInfo: answerEach((request) => ({
      originalRequest: request,
      messageResponse: reflect(request, names),
    })),
  });
}

function reflect({ messageRequest: asked }: ServerReflectionRequest, services: readonly string[]): Answer {
  if (asked?.$case === "listServices") {
    return { $case: "listServicesResponse", value: { service: services.map((name) => ({ name })) } };
  }
  // A descriptor set and this response are both a list of files in field 1.
  const set = FileDescriptorResponse.decode(readFileSync(new URL("./protocol.binpb", import.meta.url)));
  const file = set.fileDescriptorProto.find((bytes) => {
    const outline = FileOutline.decode(bytes);
    if (asked?.$case === "fileByFilename") return outline.name === asked.value;
    const symbols = [...outline.messages, ...outline.services];
    return symbols.some(({ name }) => `${asked?.value}.`.startsWith(`${outline.package}.${name}.`));
  });
  if (file) return { $case: "fileDescriptorResponse", value: { fileDescriptorProto: [file] } };
  return { $case: "errorResponse", value: { errorCode: Status.NOT_FOUND, errorMessage: "Not found." } };
}
