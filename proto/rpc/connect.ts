// The calling side of gRPC: channels to the services, and retries.
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Channel,
  ChannelCredentials,
  type Client,
  type CompatServiceDefinition,
  createChannel,
  createClient,
} from "nice-grpc";
import { required } from "../sys/errors.ts";
import { type ServiceName, socketPath } from "../sys/paths.ts";
import { readIdentity } from "./deployment.ts";
import { isConnectionLost, isInternalError, logError } from "./errors.ts";

/**
 * This is above any prompt, reply, set of attachments or batch of events, each of which has a lower limit of its own.
 */
export const MAX_MESSAGE_BYTES: number = 96 * 1024 * 1024;
const REDIAL_MS = 50;
const KEEPALIVE_MS = 10_000;
/** gRPC says INTERNAL for a stream that a dying peer reset, but also for a message that will never get through. */
const MAX_INTERNAL_RETRIES = 2;
const LOG_EVERY_ATTEMPTS = 200;

/** Opens a channel to a service: over its Unix socket, or in a deployment over mutual TLS. */
export function dial(home: string, name: ServiceName): Channel {
  const options = {
    // Only the caller knows whether a request may be sent twice.
    "grpc.enable_retries": 0,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_channelz": 0,
    "grpc.initial_reconnect_backoff_ms": REDIAL_MS,
    "grpc.max_reconnect_backoff_ms": REDIAL_MS,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
  };
  const identity = readIdentity(home);
  if (!identity) return createChannel(`unix://${socketPath(home, name)}`, undefined, options);
  const { address, certificate } = required(identity.peers[name], `the ${name}'s address`);
  const credentials = ChannelCredentials.createSsl(
    Buffer.from(certificate),
    Buffer.from(identity.key),
    Buffer.from(identity.certificate),
  );
  return createChannel(address, credentials, {
    ...options,
    "grpc.ssl_target_name_override": name,
    "grpc.service_config_disable_resolution": 1,
    // A container that restarts may come back at another address.
    "grpc.dns_min_time_between_resolutions_ms": 10 * REDIAL_MS,
    "grpc.keepalive_time_ms": KEEPALIVE_MS,
  });
}

export function connect<Service extends CompatServiceDefinition>(
  home: string,
  name: ServiceName,
  definition: Service,
): Client<Service> {
  return createClient(definition, dial(home, name));
}

/**
 * Sends an idempotent request until it is answered. The wait for a peer that is away has no limit of its own, because
 * the supervisor brings the peer back or ends all services, but a long wait is logged.
 */
export async function retryWhileUnavailable<T>(request: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  let internalErrors = 0;
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await request();
    } catch (error) {
      if (!isConnectionLost(error)) throw error;
      const isInternal = isInternalError(error);
      if (isInternal) internalErrors += 1;
      if (internalErrors > MAX_INTERNAL_RETRIES) throw error;
      if (isInternal || attempt % LOG_EVERY_ATTEMPTS === 0) logError(error, { attempt });
      await sleep(REDIAL_MS, undefined, { signal });
    }
  }
}
