export const SANDBOX_PROBLEMS = {
  // The local sandbox.
  noSandboxForPlatform: "Qi has no sandbox for {platform}. On Windows, use WSL2.",
  bubblewrapMissing:
    "Commands run in a sandbox, and bubblewrap (bwrap) is not on PATH. Install it, for example with: sudo apt-get install bubblewrap",
  namespacesForbidden:
    "The sandbox does not start: {cause}\nbubblewrap needs user namespaces. Containers often forbid them, as does WSL1, and Ubuntu 24.04 and later need an AppArmor profile that gives bwrap the userns rule.",
  namespacesRestricted:
    "The sandbox does not start: {cause}\nbubblewrap needs user namespaces, and AppArmor restricts them here, as on Ubuntu 24.04 and later.",
  containerForbidsNamespaces:
    "The sandbox does not start: {cause}\nQi runs in a container, which does not let bubblewrap make namespaces and mounts.",
  containerOnRestrictedHost:
    "The sandbox does not start: {cause}\nQi runs in a container, and its host's AppArmor restricts the user namespaces that bubblewrap needs, as on Ubuntu 24.04 and later.",
  workspaceOfAnotherUser:
    "Qi runs as root, and the workspace {workspace} belongs to user {uid}. Root has no privileges in the sandbox, so commands would be denied access to it.",
  // Seatbelt is the sandbox of macOS.
  seatbeltFailed: "The sandbox does not start: {cause}\nsandbox-exec does not run inside another sandbox.",
  landlockMissing:
    "This machine has no Landlock that Qi can use. That needs Linux 5.19 or later, with Landlock among its security modules, and in a container an engine that allows its calls.",
  landlockFailed:
    "The sandbox does not start: {cause}\nUnder Landlock, Qi needs a seccomp listener of its own, and has to read its commands' memory. It gets neither inside another sandbox of Qi's, in WSL, or where Yama's ptrace_scope is above 1.",
  hostShellFailed: "The sandbox does not start: {cause}",
  deploymentNeedsLocalSandbox: "A deployment runs commands only in its local sandbox, which hides its certificate.",
  tooManyProtectedPaths: "A sandbox protects at most {most} paths, and this one would need {count}, such as {example}.",

  // Docker.
  dockerUnreachable: "No Docker engine answers at {address} ({cause}).",
  dockerForbidden: "No Docker engine answers at {address} ({cause}).",
  dockerContextUnreadable: "The Docker context that DOCKER_CONTEXT or Docker's config.json names cannot be read.",
  dockerAddressUnusable: "Qi cannot use the Docker engine at {address}.",
  imageMissing: "The Docker engine has no image {image}.",
  defaultImageMissing: "The Docker engine has no image {image}.",
  imageHasNoShell: "The sandbox does not start: {cause}\nThe image {image} needs a POSIX sh on its PATH.",
} as const;
