// All that Qi uses of the Bedrock and AWS libraries. They are large, so this module is a bundle of its own.
import type { Agent } from "node:http";
import { fromHttp, fromIni, fromTokenFile } from "@aws-sdk/credential-providers";
import { type AwsVariables, findAwsSource, profileFilesOf } from "../providers/aws-variables.ts";

export { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";

export type GetAwsCredentials = ReturnType<typeof fromIni>;
type AwsCredentials = Awaited<ReturnType<GetAwsCredentials>>;

/** Credentials are fetched again when they have less than this left, so a Run outlasts them. */
const RENEW_BEFORE_MS = 300_000;

/** The gateway has no environment of its own, so the library is told each variable from the user's terminal. */
export function findAwsCredentials(variables: AwsVariables, region: string, agent: Agent): GetAwsCredentials {
  const fetchCredentials = chooseSource(variables, { requestHandler: { httpsAgent: agent } });
  // A profile's SSO region comes before this one, which is only the default for a token service.
  const caller = { callerClientConfig: { region: async (): Promise<string> => region } };
  let current: AwsCredentials | undefined;
  return async (): Promise<AwsCredentials> => {
    // Those with no stated end are read again for each call, since a tool may rewrite the file that they are in.
    const msLeft = (current?.expiration?.getTime() ?? 0) - Date.now();
    if (!current || msLeft < RENEW_BEFORE_MS) current = await fetchCredentials(caller);
    return current;
  };
}

function chooseSource(variables: AwsVariables, clientConfig: object): GetAwsCredentials {
  switch (findAwsSource(variables)) {
    case "keys":
      return async (): Promise<AwsCredentials> => ({
        accessKeyId: variables.AWS_ACCESS_KEY_ID ?? "",
        secretAccessKey: variables.AWS_SECRET_ACCESS_KEY ?? "",
        sessionToken: variables.AWS_SESSION_TOKEN,
      });
    case "webIdentity":
      return fromTokenFile({
        webIdentityTokenFile: variables.AWS_WEB_IDENTITY_TOKEN_FILE,
        roleArn: variables.AWS_ROLE_ARN,
        clientConfig,
      });
    case "container":
      return fromHttp({
        awsContainerCredentialsFullUri: variables.AWS_CONTAINER_CREDENTIALS_FULL_URI,
        awsContainerCredentialsRelativeUri: variables.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI,
        awsContainerAuthorizationToken: variables.AWS_CONTAINER_AUTHORIZATION_TOKEN,
        awsContainerAuthorizationTokenFile: variables.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE,
      });
    case "profile":
    case undefined: {
      const { credentials: filepath, config: configFilepath } = profileFilesOf(variables);
      const profile = variables.AWS_PROFILE ?? "default";
      return fromIni({ profile, filepath, configFilepath, ignoreCache: true, clientConfig });
    }
  }
}
