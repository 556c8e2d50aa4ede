// This file is a separate bundle, which load-sdk.ts loads.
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
