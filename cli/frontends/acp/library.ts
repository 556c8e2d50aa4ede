// The build makes this module a bundle of its own, so that only `qi acp` loads the library.
export { agent, ndJsonStream, PROTOCOL_VERSION, RequestError } from "@agentclientprotocol/sdk";
