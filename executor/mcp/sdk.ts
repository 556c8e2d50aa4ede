// A bundle of its own, loaded for the first server that is used.
export {
  auth,
  Client,
  ClientCredentialsProvider,
  InsufficientScopeError,
  PrivateKeyJwtProvider,
  ProtocolError,
  ReadBuffer,
  SdkHttpError,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  serializeMessage,
  UnauthorizedError,
  UriTemplate,
} from "@modelcontextprotocol/client";
