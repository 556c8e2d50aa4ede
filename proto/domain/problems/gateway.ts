export const GATEWAY_PROBLEMS = {
  // Choosing a provider and a model.
  noModelSetUp: "No model is set up.",
  providerNotNamed: "No provider is named.",
  noSuchProvider: "There is no provider {provider}.",
  providerHasNoAddress: "Provider {provider} has no address.",
  badAddressVariable: "{variable} {fault}.",
  noDefaultModel: "Provider {provider} has no default model.",
  claudeNeedsProject: "Claude on Vertex needs a project, and an account or an access token.",
  priceUnknown: "The price of {model} is unknown.",
  catalogNotRefreshed: "The catalog is as it was, because {url} could not be used: {cause}.",

  // Cautions, which do not stop a Run. A plan here is a provider's subscription.
  modelRetired: "The catalog lists {model} as retired.",
  planForbidsUnattendedUse:
    "The terms of the plan behind {provider} forbid scripts and other unattended use, so this could cost you the plan.",

  // Keys.
  providerNeedsKey: "Provider {provider} needs a key, and {variable} is not set. {note}",
  googleAccountUnreadable: "{path} cannot be read ({cause}).",
  googleAccountHasNoProject: "{path} names no project.",
  awsCredentialsMissing: "Provider {provider} needs AWS credentials, and none were found. {note}",
  headerVariableUnusable:
    "The header {header} of {provider} comes from {variable}, which is unset or not one line of ASCII.",
  notSignedIn: "Nobody is signed in with ChatGPT.",
  signInFailed: "The sign-in failed: {cause}.",
  signInTakesNoKey: "Provider chatgpt takes no key.",
  emptyKey: "The key is empty. Nothing was stored.",
  keyHasBadCharacter: "{source} holds a space or a character that no key has. Set it again.",
  keyTooLong: "{source} is over {limit} characters, which no key is.",

  // What a provider answered. The fault's message has the provider's own words before these.
  noKeyWasSent: "No key was sent. {note}",
  storedKeyRefused: "The key is the one that was stored for {provider}.",
  signInRefused: "",
  awsCredentialsRefused: "",
  outOfCredit: "",
  homeBudgetSpent:
    "All Runs together have used {used} in the last 24 hours, and the budget is {limit}. Some of it is free again in {wait}.",
} as const;
