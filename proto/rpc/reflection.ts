// Answers gRPC's reflection requests. This module is a bundle of its own, which the first such request loads.
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import type { CallContext } from "nice-grpc";
import { ServerReflection, ServerReflectionService } from "nice-grpc-server-reflection";

/** Takes encoded requests, and yields encoded responses. */
export async function* answerReflection(
  encodedRequests: AsyncIterable<Uint8Array>,
  context: CallContext,
  services: readonly string[],
): AsyncGenerator<Uint8Array> {
  const { requestDeserialize, responseSerialize } = ServerReflectionService.serverReflectionInfo;
  const descriptors = readFileSync(new URL("./protocol.binpb", import.meta.url));
  const requests = Readable.from(encodedRequests).map((bytes) => requestDeserialize(bytes));
  const responses = ServerReflection(descriptors, services).serverReflectionInfo(requests, context);
  for await (const response of responses) yield responseSerialize(response);
}
